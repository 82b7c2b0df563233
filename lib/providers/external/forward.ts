import { fetch } from 'undici'
import { isObject, jsonIn } from '../../formats/json.js'
import { dispatcherFor } from '../../proxy.js'
import { endpointOf, withCurrentKey, type Endpoint } from '../endpoint.js'
import { ModelError, type Delta, type ModelConfig, type Reply } from '../model.js'
import { PROTOCOLS, unusualStop, type Draft, type Protocol } from '../protocols/index.js'
import { failureOf, post, readEvents, redact, type Frame, type ResponseHead } from '../transport/index.js'
import type { Limits } from './dialect.js'
import { decodeEmbeddings } from './embeddings.js'
import { streamOf } from './recording.js'
import type { ExternalRequest } from './request.js'

/** These describe the connection to the provider, and not the one to the caller. */
const NOT_PASSED_ON = /^(connection|keep-alive|transfer-encoding|content-length|content-encoding|set-cookie|alt-svc)$/

/** Where a request goes. `path` follows the endpoint's base URL. */
export interface Upstream {
  endpoint: Endpoint
  path: string
  headers: Record<string, string>
}

/** A provider's response. It is filled in as it arrives, so it also holds what came of a call that failed. */
export interface Exchange {
  status: number
  headers: Record<string, string>
  /** What the caller has not been sent yet. */
  held: string
  /** All of it, as one body or as the frames of a stream. */
  body: string | Frame[]
}

/** A response that was read to its end. */
export type WholeResponse = Pick<Exchange, 'status' | 'headers'> & { body: string }

interface Call {
  limits: Limits
  signal: AbortSignal
  /** Connections are kept for later requests until this is aborted, as the caller's SDK would have kept its own. */
  poolUntil: AbortSignal
  exchange: Exchange
  /** Sends the caller a part of the response that need not wait for the journal. */
  onProvisional(text: string): void
  onDelta(delta: Delta): void
}

/** A provider's server, with the runner's own key. Throws a `Refusal` if no call could succeed. */
export async function upstreamOf(
  config: ModelConfig,
  isAnthropic: boolean,
  path: string,
  given: Record<string, string>,
): Promise<Upstream> {
  const endpoint = await withCurrentKey(endpointOf(config, process.env))
  return {
    endpoint,
    path,
    headers: { ...PROTOCOLS[isAnthropic ? 'anthropic' : 'chat'].headers(endpoint.key), ...given },
  }
}

/** Sends a request within its limits. Returns the reply in our own terms, or throws a `ModelError`. */
export async function forward(
  request: ExternalRequest,
  { endpoint, path, headers }: Upstream,
  call: Call,
): Promise<Reply> {
  const { limits, signal, poolUntil, exchange } = call
  const json = Buffer.from(JSON.stringify(request.dialect.limit(request.body, limits, endpoint)))
  const onResponse = (head: ResponseHead, errorBody = ''): void => {
    const body = redact(errorBody, endpoint)
    Object.assign(exchange, {
      status: head.status,
      headers: headersToPassOn(Object.entries(head.headers)),
      held: body,
      body,
    })
  }
  const chunks = post(endpoint, { path, headers, json, signal, poolUntil, onResponse })
  const { draft, streamError } =
    request.protocol === 'embeddings'
      ? await readWhole(chunks, exchange)
      : await readReply(chunks, PROTOCOLS[request.protocol], request, endpoint, call)

  const { parts, usage, usd, unknownReason } = draft
  // The caller's SDK may know a finish reason that we do not.
  const { stop = unknownReason === undefined ? undefined : 'end' } = draft
  if (stop === undefined || draft.error !== undefined) {
    // A report of the failure may be passed on, but no tool call from a reply that is not recorded.
    exchange.held =
      draft.error === undefined || parts.some(({ type }) => type === 'call') ? '' : redact(exchange.held, endpoint)
    throw failureOf(endpoint, draft, streamError)
  }
  // The caller gets all of the reply, whatever we can read of it.
  const warnings = draft.warnings.filter(({ code }) => code !== 'unknown_content')
  if (unknownReason !== undefined) warnings.push(unusualStop(unknownReason))
  return { parts: parts.filter((part) => part.type !== 'text' || part.text !== ''), stop, usage, usd, warnings }
}

/** Sends a request that costs nothing. It is not a step. */
export async function forwardFree(
  { endpoint, path, headers }: Upstream,
  init: { method: string; body?: string; signal: AbortSignal },
): Promise<WholeResponse> {
  const dispatcher = dispatcherFor(init.signal, endpoint.proxyVariables)
  try {
    const response = await fetch(endpoint.baseUrl + path, {
      ...init,
      headers: { 'content-type': 'application/json', ...headers, ...endpoint.headers },
      redirect: 'error',
      dispatcher,
    })
    const body = redact(await response.text(), endpoint)
    return { status: response.status, headers: headersToPassOn([...response.headers]), body }
  } finally {
    await dispatcher.destroy()
  }
}

async function readWhole(
  chunks: AsyncIterable<string>,
  exchange: Exchange,
): Promise<{ draft: Draft; streamError?: ModelError }> {
  for await (const chunk of chunks) exchange.held += chunk
  exchange.body = exchange.held
  return { draft: decodeEmbeddings(exchange.held) }
}

/** Passes on a stream's events until the first that must wait, and holds back that one and all that follow. */
async function readReply<Event>(
  chunks: AsyncIterable<string>,
  protocol: Protocol<Event>,
  { dialect, body }: ExternalRequest,
  endpoint: Endpoint,
  call: Call,
): Promise<{ draft: Draft; streamError?: ModelError }> {
  const { exchange, signal, limits } = call
  const [events, frames, deltas] = [[] as Event[], [] as Frame[], protocol.deltaReader()]
  let whole = ''
  let streamError: ModelError | undefined
  async function* kept(): AsyncGenerator<string> {
    for await (const chunk of chunks) {
      if (events.length === 0) whole += chunk
      yield chunk
    }
  }

  try {
    for await (const { event, frame } of readEvents(kept(), protocol, endpoint)) {
      events.push(event)
      for (const delta of deltas.read(event)) if (delta.text !== '') call.onDelta(delta)
      const value = frame && jsonIn(frame.data)
      if (frame && !(isObject(value) && dialect.isUnasked?.(value, body))) {
        frames.push(frame)
        const isProvisional =
          exchange.held === '' && frame.event !== 'error' && isObject(value) && dialect.isProvisional(value)
        if (isProvisional) call.onProvisional(streamOf([frame]))
        else exchange.held += streamOf([frame])
      }
      if (protocol.isLast(event)) break
    }
  } catch (error) {
    if (signal.aborted || !(error instanceof ModelError) || exchange.status >= 400) throw error
    streamError = error
  }
  if (frames.length > 0) exchange.body = frames
  else exchange.held = exchange.body = whole
  const prompt = { turns: [], tools: [], mayEnforceSchema: false, maxOutputTokens: limits.maxOutputTokens }
  return { draft: protocol.decode(events, prompt, endpoint), streamError }
}

function headersToPassOn(headers: [string, string | string[] | undefined][]): Record<string, string> {
  return Object.fromEntries(
    headers.filter(([name]) => !NOT_PASSED_ON.test(name)).map(([name, value]) => [name, String(value)]),
  )
}
