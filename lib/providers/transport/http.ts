import { Readable } from 'node:stream'
import { setTimeout as sleep } from 'node:timers/promises'
import { type Dispatcher, request } from 'undici'
import { codeOf, messageOf } from '../../errors.js'
import { dispatcherFor } from '../../proxy.js'
import { afterRunning } from '../../timers.js'
import type { Endpoint } from '../endpoint.js'
import { ModelError } from '../model.js'
import { excerpt, httpFailure, modelError } from './failures.js'

interface Post {
  path: string
  headers: Record<string, string>
  json: Buffer
  signal: AbortSignal
  /** Keeps connections open for later requests, until this is aborted. */
  poolUntil?: AbortSignal
  /** Called when a response begins. If it is an HTTP error, its body comes too. */
  onResponse?: (head: ResponseHead, errorBody?: string) => void
}

/** The start of an HTTP response. */
export interface ResponseHead {
  status: number
  headers: Dispatcher.ResponseData['headers']
}

const pools = new WeakMap<AbortSignal, Dispatcher>()

const POLL_MS = 500
const ERROR_BODY_BYTES = 65_536
const BAD_TLS = /CERT|SELF_SIGNED|UNABLE_TO_VERIFY|ERR_SSL_WRONG_VERSION_NUMBER/

/**
 * Sends one request and yields the text of a successful response as it arrives. Throws the signal's reason or a
 * `ModelError`.
 *
 * By default each call has a connection of its own, closed when the call ends. A pooled one can die between calls, and a
 * request written to it has to be counted as billed although nobody read it.
 */
export async function* post(endpoint: Endpoint, given: Post): AsyncGenerator<string> {
  const { path, json, signal, poolUntil, onResponse } = given
  const headers = { ...given.headers, ...endpoint.headers }
  signal.throwIfAborted()
  const stop = new AbortController()
  const dispatcher = poolUntil ? poolFor(endpoint, poolUntil) : connectionTo(endpoint, stop.signal)
  let sent = false
  let cancelTimer: (() => void) | undefined

  const cancel = (): void => stop.abort(signal.reason)
  const restartTimeout = (setting: 'firstByteSeconds' | 'idleSeconds'): void => {
    const seconds = endpoint[setting]
    const expire = (): void => {
      const message = `the server sent nothing for ${seconds} s. If it needs longer, raise ${setting}.`
      stop.abort(modelError(endpoint, 'timeout', message, { transient: true, billed: sent }))
    }
    cancelTimer?.()
    cancelTimer = afterRunning(seconds, expire)
  }
  // undici reads the body only once it has a connection to write it to, so until then nothing can have been billed.
  function* body(): Generator<Buffer> {
    sent = true
    yield json
  }

  signal.addEventListener('abort', cancel)
  restartTimeout('firstByteSeconds')
  try {
    // undici's own timeouts are off, or they would end a slow call at 300 s.
    const options = { dispatcher, headers, signal: stop.signal, headersTimeout: 0, bodyTimeout: 0 }
    let response = await request(endpoint.baseUrl + path, {
      ...options,
      method: 'POST',
      headers: { ...headers, 'content-type': 'application/json', 'content-length': String(json.length) },
      body: Readable.from(body()),
    })
    const queued = response.statusCode === 202
    if (queued) response = await awaitQueued(endpoint, response, options)
    const head = { status: response.statusCode, headers: response.headers }
    const errorBody = head.status >= 300 ? await readErrorBody(response.body) : undefined
    // A redirect is not passed on either, since the caller's client would follow it.
    if (head.status < 300 || head.status >= 400) onResponse?.(head, errorBody)
    if (errorBody !== undefined) throw rejection(endpoint, head, errorBody, queued)

    const decoder = new TextDecoder()
    const chunks: AsyncIterable<Uint8Array> = response.body
    for await (const chunk of chunks) {
      restartTimeout('idleSeconds')
      yield decoder.decode(chunk, { stream: true })
    }
  } catch (error) {
    signal.throwIfAborted()
    if (error instanceof ModelError) throw error
    stop.signal.throwIfAborted()
    throw networkFailure(endpoint, error, sent)
  } finally {
    cancelTimer?.()
    signal.removeEventListener('abort', cancel)
    if (!poolUntil) await dispatcher.destroy()
  }
}

/** The signal closes the pool's sockets, and they keep no process alive while they are idle. */
function poolFor(endpoint: Endpoint, signal: AbortSignal): Dispatcher {
  const pool = pools.get(signal) ?? connectionTo(endpoint, signal)
  pools.set(signal, pool)
  return pool
}

function connectionTo(endpoint: Endpoint, signal: AbortSignal): Dispatcher {
  try {
    return dispatcherFor(signal, endpoint.proxyVariables)
  } catch (error) {
    throw modelError(endpoint, 'bad_proxy', messageOf(error), { transient: false, billed: false })
  }
}

/** NVIDIA answers 202 while a request is queued, with an id to poll for the reply. */
async function awaitQueued(
  endpoint: Endpoint,
  accepted: Dispatcher.ResponseData,
  options: { dispatcher: Dispatcher; headers: Record<string, string>; signal: AbortSignal },
): Promise<Dispatcher.ResponseData> {
  const ticket = accepted.headers['nvcf-reqid']
  await accepted.body.dump()
  if (typeof ticket !== 'string') {
    const message = 'the server queued the request (HTTP 202), and did not say where to collect the reply.'
    throw modelError(endpoint, 'bad_reply', message, { transient: false, billed: true })
  }
  for (;;) {
    const response = await request(`${endpoint.baseUrl}/status/${encodeURIComponent(ticket)}`, options)
    if (response.statusCode !== 202) return response
    await response.body.dump()
    await sleep(POLL_MS, undefined, { signal: options.signal })
  }
}

/** A `queued` request may have run even if polling for its reply failed, so it counts as billed. */
function rejection(endpoint: Endpoint, { status, headers }: ResponseHead, text: string, queued: boolean): ModelError {
  if (status < 400) {
    const target = excerpt(String(headers.location ?? 'another address'), endpoint)
    const message =
      `${endpoint.baseUrl} redirects to ${target} (HTTP ${status}). Redirects are not followed, since the key ` +
      'and the prompt would go too. If you trust that address, put it in the base URL.'
    return modelError(endpoint, 'redirect', message, { transient: false, billed: queued })
  }
  const error = httpFailure(endpoint, status, headers, text)
  return queued ? new ModelError(error.code, error.message, { ...error.failure, billed: true }) : error
}

async function readErrorBody(body: AsyncIterable<Uint8Array>): Promise<string> {
  let bytes = Buffer.alloc(0)
  try {
    for await (const chunk of body) {
      bytes = Buffer.concat([bytes, chunk])
      if (bytes.length > ERROR_BODY_BYTES) break
    }
  } catch {
    // The status decides the failure, even if the body is cut short.
  }
  return bytes.toString()
}

function networkFailure(endpoint: Endpoint, cause: unknown, sent: boolean): ModelError {
  const code = codeOf(cause) ?? ''
  const reason = excerpt(messageOf(cause) || code, endpoint)
  if (sent) {
    const message = `the connection broke before the reply was complete (${reason}).`
    return modelError(endpoint, 'stream_cut', message, { transient: true, billed: true, cause })
  }
  if (BAD_TLS.test(code)) {
    const message = `no secure connection to ${endpoint.baseUrl} (${reason}). Check the URL, or name a private authority's certificate in NODE_EXTRA_CA_CERTS.`
    return modelError(endpoint, 'tls', message, { transient: false, billed: false, cause })
  }
  const isProxied = Object.entries(endpoint.proxyVariables).some(([name, value]) => /^http/i.test(name) && value)
  const message = `cannot reach ${endpoint.baseUrl} (${reason}). Check the server${isProxied ? ', the proxy and NO_PROXY' : ''}.`
  return modelError(endpoint, 'network', message, { transient: true, billed: false, cause })
}
