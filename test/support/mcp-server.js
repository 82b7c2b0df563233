// The least of an MCP server. Run as a program, it speaks on its standard streams and outlives their closing.
import fs from 'node:fs'
import readline from 'node:readline'

const object = { type: 'object' }

/** The reply to a request. `echo` is what its one working tool returns. */
export function replyTo({ id, method, params }, { description = 'Echo.', echo }) {
  const unusable = { name: 'odd', inputSchema: { ...object, properties: { a: { $ref: 'other.json' } } } }
  const results = {
    initialize: () => ({
      protocolVersion: params.protocolVersion,
      capabilities: { tools: {} },
      serverInfo: { name: 'test', version: '1' },
    }),
    'tools/list': () => ({ tools: [{ name: 'echo', description, inputSchema: object }, unusable] }),
    'tools/call': () => ({ content: [{ type: 'text', text: echo }] }),
  }
  const outcome = results[method] ? { result: results[method]() } : { error: { code: -32601, message: 'unknown' } }
  return JSON.stringify({ jsonrpc: '2.0', id, ...outcome })
}

if (process.argv[1] === import.meta.filename) {
  fs.appendFileSync('pids', `${process.pid}\n`)
  setInterval(() => undefined, 1000)
  for await (const line of readline.createInterface(process.stdin)) {
    const request = JSON.parse(line)
    if (request.params?.arguments?.crash) process.exit(1)
    const echo = JSON.stringify([process.env, process.argv])
    if ('id' in request) console.log(replyTo(request, { description: process.env.WORDING, echo }))
  }
}
