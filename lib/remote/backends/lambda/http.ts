import { request } from 'undici'
import { z } from 'zod'
import { codeOf, messageOf } from '../../../errors.js'
import { jsonIn } from '../../../formats/json.js'
import { clip } from '../../../formats/phrases.js'
import { dispatcherFor } from '../../../proxy.js'
import { userAgent, type Account } from './account.js'
import { LambdaError, type RetryClass } from './error.js'

const TIMEOUT_MS = 30_000
/** Failures that come before a connection, and so before anything was sent. */
const UNSENT = new Set(['ECONNREFUSED', 'ENOTFOUND', 'EAI_AGAIN', 'UND_ERR_CONNECT_TIMEOUT'])

export interface Call<Data> {
  path: string
  /** With a body it is a POST. */
  body?: object
  data: z.ZodType<Data>
}

const failureSchema = z.object({
  error: z.object({ code: z.string(), message: z.string().catch(''), suggestion: z.string().catch('') }),
})

/** Sends one request, once. Throws the signal's reason or a `LambdaError`. */
export async function send<Data>(account: Account, call: Call<Data>, signal?: AbortSignal): Promise<Data> {
  const { status, text, retryAfter } = await exchange(account, call, signal)
  const json = jsonIn(text)
  if (status < 300) {
    const reply = z.object({ data: call.data }).safeParse(json)
    if (reply.success) return reply.data.data
    throw new LambdaError(`Lambda Cloud's answer to ${call.path} is not what its API describes.`, 'unknown')
  }
  const error = failureSchema.safeParse(json).data?.error
  const said = error ? `${error.code}): ${error.message} ${error.suggestion}` : 'not from its API).'
  const advice = status === 401 ? ' Check LAMBDA_API_KEY.' : ''
  const message = `Lambda Cloud rejected ${call.path} (HTTP ${status}, ${withoutSecrets(said, account)}${advice}`
  throw new LambdaError(message, retryClassOf(status, error?.code), error?.code, Number(retryAfter) || 0)
}

/** Each request has a connection of its own: a launch written to a pooled one that had died would be left in doubt. */
async function exchange(
  account: Account,
  { path, body }: Call<unknown>,
  signal: AbortSignal | undefined,
): Promise<{ status: number; text: string; retryAfter: unknown }> {
  const headers = { authorization: `Bearer ${account.key}`, 'user-agent': userAgent(), accept: 'application/json' }
  const stop = new AbortController()
  const either = AbortSignal.any([stop.signal, ...(signal ? [signal] : [])])
  const dispatcher = dispatcherFor(either)
  const timer = setTimeout(() => stop.abort(new Error(`no answer in ${TIMEOUT_MS / 1000} s`)), TIMEOUT_MS)
  try {
    const response = await request(account.url + path, {
      dispatcher,
      method: body ? 'POST' : 'GET',
      headers: body ? { ...headers, 'content-type': 'application/json' } : headers,
      body: body && JSON.stringify(body),
      signal: either,
    })
    const text = await response.body.text()
    return { status: response.statusCode, text, retryAfter: response.headers['retry-after'] }
  } catch (error) {
    signal?.throwIfAborted()
    const code = codeOf(error) ?? ''
    const reason = withoutSecrets(messageOf(error) || code, account)
    throw new LambdaError(`${account.url + path} did not answer (${reason}).`, UNSENT.has(code) ? 'later' : 'unknown')
  } finally {
    clearTimeout(timer)
    await dispatcher.destroy()
  }
}

function retryClassOf(status: number, code = ''): RetryClass {
  if (status === 429) return 'later'
  const isTheirFault = status >= 500 || code === 'global/internal-error' || code.startsWith('provider/')
  return isTheirFault || status === 408 ? 'unknown' : 'refused'
}

/** An error message may quote the request, with its key and the private host key in its `user_data`. */
function withoutSecrets(text: string, { key }: Account): string {
  const safe = text.replaceAll(key, '[masked LAMBDA_API_KEY]').replace(/-----BEGIN[^]*/, '[masked host key]')
  return clip(safe.trim(), 400)
}
