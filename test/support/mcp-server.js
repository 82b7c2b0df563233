// The least of an MCP server. Run as a program, it speaks on its standard streams and outlives their closing.
import fs from 'node:fs'
import readline from 'node:readline'

const object = { type: 'object' }
const NEWEST = '2026-07-28'

/**
 * The reply to a request. `echo` is what its one working tool returns, unless the call gives a whole `result`.
 * `pages` replaces its tools, and with `newestOnly` it rejects the handshake of older protocols.
 */
export function replyTo({ id, method, params }, { description = 'Echo.', echo, pages, newestOnly }) {
  const unusable = { name: 'odd', inputSchema: { ...object, properties: { a: { $ref: 'other.json' } } } }
  const listing = pages ?? [[{ name: 'echo', description, inputSchema: object }, unusable]]
  const page = Number(params?.cursor ?? 0)
  const capabilities = { tools: {} }
  const serverInfo = { name: 'test', version: '1' }
  const result = {
    ...(newestOnly
      ? { 'server/discover': { supportedVersions: [NEWEST], capabilities } }
      : { initialize: { protocolVersion: params?.protocolVersion, capabilities, serverInfo } }),
    'tools/list': { tools: listing[page], nextCursor: listing[page + 1] && String(page + 1) },
    'tools/call': params?.arguments?.result ?? { content: [{ type: 'text', text: echo }] },
  }[method]
  const envelope = newestOnly && { resultType: 'complete', ttlMs: 0, cacheScope: 'private' }
  const error = newestOnly
    ? { code: -32022, message: 'Unsupported protocol version', data: { supported: [NEWEST] } }
    : { code: -32601, message: 'unknown' }
  return JSON.stringify({ jsonrpc: '2.0', id, ...(result ? { result: { ...envelope, ...result } } : { error }) })
}

if (process.argv[1] === import.meta.filename) {
  fs.appendFileSync('pids', `${process.pid}\n`)
  setInterval(() => undefined, 1000)
  for await (const line of readline.createInterface(process.stdin)) {
    const request = JSON.parse(line)
    if (request.params?.arguments?.crash) process.exit(1)
    const echo = JSON.stringify([process.env, process.argv])
    const { WORDING: description, NEWEST_ONLY: newestOnly } = process.env
    if ('id' in request) console.log(replyTo(request, { description, echo, newestOnly }))
  }
}
