import pRetry from 'p-retry'
import { codeOf, messageOf, Refusal, StepbookError } from '../../errors.js'
import { safeName } from '../payload/index.js'
import { failureOf, s3CodeOf } from './failures.js'
import { addressOf, type MirrorAccess } from './location.js'
import { Transport, type S3Request, type S3Response } from './transport.js'

export interface Stored {
  body: Buffer
  etag: string
}

/** The objects in one folder of a bucket. Each request is tried a few times, so each must be safe to repeat. */
export class Bucket {
  /** The folder, as `s3://BUCKET/PREFIX/FOLDER`. */
  readonly url: string
  readonly #base: string
  readonly #prefix: string
  readonly #signal: AbortSignal | undefined
  readonly #transport: Transport

  constructor(access: MirrorAccess, folder: string, signal?: AbortSignal, stallSeconds = 60) {
    if (!safeName.safeParse(folder).success) {
      throw new Refusal('bad_mirror', `${JSON.stringify(folder)} is not the name of a folder in ${access.url}.`)
    }
    const { bucket, base, folders } = addressOf(access)
    this.#base = base
    this.#prefix = [...folders, folder].join('/')
    this.url = `s3://${bucket}/${this.#prefix}`
    this.#signal = signal
    this.#transport = new Transport(access, signal, stallSeconds)
  }

  /** Returns `known` itself if that is still what the store holds. */
  async get(key: string, known?: Stored): Promise<Stored | undefined> {
    const response = await this.#request(
      { method: 'GET', url: this.#urlOf(key), headers: known ? { 'if-none-match': known.etag } : {} },
      (response) => isAbsent(response) || (known !== undefined && response.status === 304),
    )
    if (response.status === 304) return known
    return response.status === 404 ? undefined : { body: response.body, etag: String(response.headers.etag ?? '') }
  }

  async put(key: string, body: Buffer, digest?: string): Promise<void> {
    await this.#request({ method: 'PUT', url: this.#urlOf(key), body, digest })
  }

  /**
   * Writes only over the version with this ETag or, with none, only where there is no object. False does not prove that
   * nothing was written: the first attempt may have succeeded, and its response been lost.
   */
  async swap(key: string, etag: string | undefined, body: Buffer): Promise<boolean> {
    const headers: S3Request['headers'] = etag === undefined ? { 'if-none-match': '*' } : { 'if-match': etag }
    const { status } = await this.#request(
      { method: 'PUT', url: this.#urlOf(key), headers, body },
      (response) => response.status === 412 || isAbsent(response),
    )
    return status < 300
  }

  async delete(key: string): Promise<void> {
    await this.#request({ method: 'DELETE', url: this.#urlOf(key) }, isAbsent)
  }

  /** The names of the objects directly in a folder. */
  async list(folder: string): Promise<string[]> {
    const prefix = `${this.#prefix}/${folder}/`
    const first = `${this.#base}/?list-type=2&delimiter=%2F&prefix=${encode(prefix)}`
    const names: string[] = []
    for (let url: string | undefined = first; url;) {
      const xml: string = (await this.#request({ method: 'GET', url })).body.toString()
      names.push(...textsOf(xml, 'Key').map((key) => key.slice(prefix.length)))
      const [token] = textsOf(xml, 'NextContinuationToken')
      url = token && `${first}&continuation-token=${encode(token)}`
    }
    return names
  }

  #urlOf(key: string): string {
    return `${this.#base}/${`${this.#prefix}/${key}`.split('/').map(encode).join('/')}`
  }

  #request(s3Request: S3Request, isExpected: (response: S3Response) => boolean = () => false): Promise<S3Response> {
    const attempt = async (): Promise<S3Response> => {
      const response = await this.#transport.send(s3Request).catch((error: unknown) => {
        this.#signal?.throwIfAborted()
        const from = `${new URL(this.#base).host} (${messageOf(error) || codeOf(error)})`
        const message = `The mirror ${this.url} did not answer at ${from}. Check the address, the network and any proxy.`
        throw new StepbookError('mirror_failed', message)
      })
      if (response.status < 300 || isExpected(response)) return response
      throw failureOf(this.url, response)
    }
    // The waits add up to more than a second, since R2 takes one write a second to the same key.
    return pRetry(attempt, {
      retries: 3,
      minTimeout: 200,
      randomize: true,
      signal: this.#signal,
      shouldRetry: ({ error }) => codeOf(error) === 'mirror_failed',
    })
  }
}

/** Any other 404 is a missing bucket, or a server that is no store. */
function isAbsent(response: S3Response): boolean {
  return response.status === 404 && s3CodeOf(response) === 'NoSuchKey'
}

/** Escapes exactly what a signature escapes. */
function encode(text: string): string {
  return encodeURIComponent(text).replace(/[!'()*]/g, (mark) => `%${mark.charCodeAt(0).toString(16).toUpperCase()}`)
}

const ENTITIES: Readonly<Record<string, string>> = { amp: '&', lt: '<', gt: '>', quot: '"', apos: "'" }

function textsOf(xml: string, tag: string): string[] {
  const character = (entity: string, name: string): string =>
    name.startsWith('#') ? String.fromCodePoint(Number(`0${name.slice(1)}`)) : (ENTITIES[name] ?? entity)
  const elements = xml.matchAll(new RegExp(`<${tag}>([^<]*)</${tag}>`, 'g'))
  return [...elements].map(([, text = '']) => text.replace(/&(#\d+|#x[\da-fA-F]+|\w+);/g, character))
}
