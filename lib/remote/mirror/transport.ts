import { setMaxListeners } from 'node:events'
import { Readable } from 'node:stream'
import { AwsV4Signer } from 'aws4fetch'
import { type Dispatcher, request } from 'undici'
import { sha256 } from '../../formats/digest.js'
import { dispatcherFor } from '../../proxy.js'
import type { MirrorAccess } from './location.js'

export interface S3Request {
  method: 'GET' | 'PUT' | 'DELETE'
  url: string
  headers?: Record<string, string>
  body?: Buffer
  /** The SHA-256 of the body, where it is known already. */
  digest?: string
}

export interface S3Response {
  status: number
  headers: Dispatcher.ResponseData['headers']
  body: Buffer
}

const SLICE_BYTES = 65_536

/** Signs and sends single requests. It follows no redirect, and its idle connections keep no process alive. */
export class Transport {
  readonly #access: MirrorAccess
  readonly #signal: AbortSignal
  readonly #stallSeconds: number
  readonly #dispatcher: Dispatcher
  readonly #signingKeys = new Map<string, ArrayBuffer>()

  constructor(access: MirrorAccess, signal: AbortSignal | undefined, stallSeconds: number) {
    this.#access = access
    this.#stallSeconds = stallSeconds
    // Every socket and request listens to this, so it is not the caller's own.
    this.#signal = AbortSignal.any(signal ? [signal] : [])
    setMaxListeners(0, this.#signal)
    this.#dispatcher = dispatcherFor(this.#signal)
  }

  /** A request may take any time, as long as its bytes keep moving. */
  async send({ method, url, headers, body = Buffer.alloc(0), digest = sha256(body) }: S3Request): Promise<S3Response> {
    const { region, accessKeyId, secretAccessKey, sessionToken } = this.#access
    const signed = await new AwsV4Signer({
      method,
      url,
      service: 's3',
      region,
      accessKeyId,
      secretAccessKey,
      sessionToken,
      headers: { ...headers, 'x-amz-content-sha256': digest },
      cache: this.#signingKeys,
    }).sign()
    if (method === 'PUT') signed.headers.set('content-length', String(body.length))

    this.#signal.throwIfAborted()
    const stop = new AbortController()
    const cancel = (): void => stop.abort(this.#signal.reason)
    const stall = (): void => stop.abort(new Error(`nothing moved for ${this.#stallSeconds} s`))
    const timer = setTimeout(stall, this.#stallSeconds * 1000)
    function* slices(): Generator<Buffer> {
      for (let start = 0; start < body.length; start += SLICE_BYTES) {
        timer.refresh()
        yield body.subarray(start, start + SLICE_BYTES)
      }
    }
    this.#signal.addEventListener('abort', cancel)
    try {
      const response = await request(signed.url, {
        method,
        headers: Object.fromEntries(signed.headers),
        body: body.length > SLICE_BYTES ? Readable.from(slices()) : body,
        dispatcher: this.#dispatcher,
        signal: stop.signal,
        headersTimeout: 0,
        bodyTimeout: 0,
      })
      const arriving: AsyncIterable<Uint8Array> = response.body
      const parts = []
      for await (const part of arriving) {
        timer.refresh()
        parts.push(part)
      }
      return { status: response.statusCode, headers: response.headers, body: Buffer.concat(parts) }
    } finally {
      clearTimeout(timer)
      this.#signal.removeEventListener('abort', cancel)
    }
  }
}
