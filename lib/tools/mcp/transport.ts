import fs from 'node:fs'
import path from 'node:path'
import type { Transport } from '@modelcontextprotocol/client'
import type { Secret } from '../../formats/secrets.js'
import { Excerpt, Masker, terminateWithDescendants } from '../../process/index.js'
import type { StepHandle } from '../../run/index.js'
import type { Sdk } from './sdk.js'
import type { McpServer } from './server.js'

/** What a server, or the `npx` or `uvx` that downloads it, needs to reach the network from behind a proxy. */
const NETWORK_VARIABLES = new Set(
  [
    'HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY NODE_USE_ENV_PROXY',
    'NODE_EXTRA_CA_CERTS NODE_USE_SYSTEM_CA SSL_CERT_FILE SSL_CERT_DIR REQUESTS_CA_BUNDLE CURL_CA_BUNDLE',
  ].flatMap((names) => names.split(' ')),
)
const LOOPBACK = /^(localhost|.+\.localhost|127(\.\d+){3}|0\.0\.0\.0|\[::1\])$/

/** A transport that is yet to be started, and the way to release all that it holds. */
interface Channel {
  transport: Transport
  /** The masked standard error of a local server, so far. */
  stderr?: Excerpt
  close(): void
}

/** A channel to a URL. A proxy's loopback is not this machine's, so a server there is always reached directly. */
export async function httpChannel(
  sdk: Sdk,
  server: Extract<McpServer, { url: string }>,
  signal: AbortSignal,
): Promise<Channel> {
  const url = new URL(server.url)
  const { fetch } = await import('undici')
  const dispatcher = (await import('../../proxy.js')).dispatcherFor(
    signal,
    LOOPBACK.test(url.hostname) ? {} : process.env,
  )
  const transport = new sdk.StreamableHTTPClientTransport(url, {
    requestInit: { headers: server.headers },
    fetch: (target, init?: object) => fetch(target, { ...init, dispatcher }),
  })
  failCutRequests(transport, sdk)
  return { transport, close: () => void Promise.allSettled([transport.close(), dispatcher.destroy()]) }
}

/**
 * Fails a request once its reply's stream has ended for good, as when the server dies in mid-call. The client would
 * wait until the tool's timeout. It ignores this error for a request that already has its reply.
 */
function failCutRequests(transport: Transport, sdk: Sdk): void {
  const send = transport.send.bind(transport)
  const error = { code: sdk.INTERNAL_ERROR, message: 'the connection ended before the reply. The call may have run.' }
  transport.send = (message, options) => {
    if (!sdk.isJSONRPCRequest(message)) return send(message, options)
    const onRequestStreamEnd = (): void => transport.onmessage?.({ jsonrpc: '2.0', id: message.id, error })
    return send(message, { onRequestStreamEnd, ...options })
  }
}

/** A channel to a program, which starts with the transport. */
export function stdioChannel(
  sdk: Sdk,
  server: Extract<McpServer, { command: string }>,
  { inherited }: StepHandle,
  secrets: readonly Secret[],
): Channel {
  const cwd = path.resolve(inherited.workspace, server.cwd ?? '.')
  // The spawn error for a missing cwd would wrongly say that the program is missing.
  if (!fs.existsSync(cwd)) throw new Error(`its cwd ${cwd} does not exist. Create it first.`)
  const transport = new sdk.StdioClientTransport({ ...server, cwd, env: environmentWith(server.env), stderr: 'pipe' })
  const stderr = new Excerpt(2000)
  const masker = new Masker(secrets)
  transport.stderr?.on('data', (chunk: Buffer) => stderr.push(masker.push(chunk)))
  // The client forgets the process as soon as a failed handshake closes the transport, so the hook goes in there.
  const closeStreams = transport.close.bind(transport)
  transport.close = () => {
    // The client would wait two seconds before its own TERM, and this process may be gone by then. It would also
    // signal only a launcher, such as a script, and not the server behind it.
    if (transport.pid !== null) terminateWithDescendants(transport.pid)
    return closeStreams()
  }
  return { transport, stderr, close: () => void transport.close().catch(() => undefined) }
}

/** A given `HTTPS_PROXY` replaces an inherited `https_proxy` too, since programs differ in which they prefer. */
function environmentWith(given: NodeJS.ProcessEnv = {}): Record<string, string> {
  const replaced = new Set(Object.keys(given).map((name) => name.toUpperCase()))
  const inherited = Object.entries(process.env).filter(
    ([name]) => NETWORK_VARIABLES.has(name.toUpperCase()) && !replaced.has(name.toUpperCase()),
  )
  return Object.fromEntries([...inherited, ...Object.entries(given)].map(([name, value = '']) => [name, value]))
}
