// The gateway: a loopback endpoint through which one command's model requests become steps.
import { AsyncLocalStorage } from 'node:async_hooks'
import { randomBytes } from 'node:crypto'
import { once } from 'node:events'
import type { IncomingMessage } from 'node:http'
import type { AddressInfo, Server } from 'node:net'
import { text } from 'node:stream/consumers'
import { StepbookError } from '../errors.js'
import { sha256 } from '../formats/digest.js'
import { freePathIn } from '../providers/index.js'
import type { StepHandle } from '../run/index.js'
import { relay } from './relay.js'
import type { Router } from './request-step.js'
import { connectionResponder, fail, type Responder } from './responder.js'
import { askFree, routeFor } from './upstream.js'

const HOST = '127.0.0.1'

/** An open gateway. */
interface Gateway {
  port: number
  /** The variables that lead SDKs to it. */
  env: NodeJS.ProcessEnv
  /** Also serves a listening socket that was opened in a sandbox's own network. */
  serve(listener: Server): void
  /** Stops listening, and gives up on the requests in flight. */
  close(): void
}

/** Opens a gateway whose requests are steps inside this one, which must be the caller's. It takes only the key that it has made up. */
export async function openGateway(step: StepHandle, env: NodeJS.ProcessEnv): Promise<Gateway> {
  const { createServer } = await import('node:http')
  const key = `sk-stepbook-${randomBytes(24).toString('hex')}`
  // A connection that the server closed while the program was reusing it would look like a provider's failure.
  const server = createServer({ keepAliveTimeout: 0, noDelay: true })
  const answerInStep = AsyncLocalStorage.bind(answer)
  server.on('request', (incoming, outgoing) => {
    const responder = connectionResponder(outgoing)
    answerInStep(step, key, incoming, responder).catch((error: unknown) => fail(responder, error, 502))
  })
  await once(server.listen(0, HOST), 'listening')
  const { port } = server.address() as AddressInfo
  const listeners: Server[] = [server]
  return {
    port,
    env: variablesFor(`http://${HOST}:${port}`, key, env),
    serve(listener) {
      listeners.push(listener.on('connection', (socket) => server.emit('connection', socket.setNoDelay())))
    },
    close() {
      for (const listener of listeners) listener.close()
      server.closeAllConnections()
    },
  }
}

/** LiteLLM reads `_API_BASE` before `_BASE_URL`, and Anthropic's SDKs would send an `AUTH_TOKEN` as well as the key. */
function variablesFor(origin: string, key: string, env: NodeJS.ProcessEnv): NodeJS.ProcessEnv {
  const noProxy = [env.no_proxy ?? env.NO_PROXY, HOST].filter(Boolean).join()
  return {
    OPENAI_BASE_URL: `${origin}/v1`,
    OPENAI_API_BASE: `${origin}/v1`,
    OPENAI_API_KEY: key,
    ANTHROPIC_BASE_URL: origin,
    ANTHROPIC_API_BASE: origin,
    ANTHROPIC_API_KEY: key,
    ANTHROPIC_AUTH_TOKEN: undefined,
    no_proxy: noProxy,
    NO_PROXY: noProxy,
  }
}

async function answer(step: StepHandle, key: string, incoming: IncomingMessage, responder: Responder): Promise<void> {
  const { method = 'GET', url = '/', headers } = incoming
  const given = [headers['x-api-key'], headers.authorization?.replace(/^Bearer /i, '')]
  // Comparing hashes takes no longer for a key that is nearly right.
  if (!given.some((each) => sha256(String(each)) === sha256(key))) {
    const message = "this gateway takes only the key that it put in the command's OPENAI_API_KEY and ANTHROPIC_API_KEY."
    step.warnOnce('gateway_key_refused', `A request was refused: ${message}`, step.id)
    return fail(responder, new StepbookError('bad_key', message), 401)
  }
  const { pathname } = new URL(url, `http://${HOST}`)
  const body = await text(incoming)
  const freePath = freePathIn(method, pathname)
  if (freePath === undefined) {
    const route: Router = (request) => routeFor(step.run, request, headers)
    return relay(step, { method, pathname, body, responder, isFromProgram: true }, route)
  }
  const response = await askFree(step.run, freePath, headers, {
    method,
    body: body || undefined,
    signal: responder.signal,
  })
  if (response) responder.end(response, response.body)
  else fail(responder, new StepbookError('not_found', `the run's model has no server to ask for ${freePath}.`), 404)
}
