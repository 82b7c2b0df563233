// How a response reaches its caller: as the result of a `fetch`, or over a connection to the gateway.
import type { ServerResponse } from 'node:http'
import { codeOf, messageOf } from '../errors.js'
import { ModelError } from '../providers/index.js'

/** The status and headers of a response. */
export interface Head {
  status: number
  headers: Record<string, string>
}

/** The response that a caller waits for. It begins early if there is text to stream, and ends when its step has. */
export interface Responder {
  /** Aborted if the caller gives up. */
  readonly signal: AbortSignal
  /** Whether the caller has its head, so that an error can no longer change the status. */
  readonly hasBegun: boolean
  write(head: Head, text: string): void
  end(head: Head, text: string): void
  /** Breaks off a response that has begun, so that it is not taken for complete. */
  destroy(error: unknown): void
}

/**
 * Answers with one of our errors, in a shape that the SDKs of all three protocols read. A `fetch` that threw would be
 * reported as a connection error, with the reason hidden, and retried.
 */
export function fail(responder: Responder, error: unknown, status = statusOf(error)): void {
  if (responder.hasBegun) return responder.destroy(error)
  const code = codeOf(error) ?? 'error'
  const headers = { 'content-type': 'application/json', 'x-should-retry': String(status >= 500) }
  responder.end(
    { status, headers },
    JSON.stringify({ type: 'error', error: { type: code, code, message: messageOf(error) } }),
  )
}

/** Responds to a request that came to the gateway. */
export function connectionResponder(outgoing: ServerResponse): Responder {
  const gone = new AbortController()
  outgoing.on('close', () => outgoing.writableFinished || gone.abort())
  const begun = ({ status, headers }: Head): ServerResponse =>
    outgoing.headersSent ? outgoing : outgoing.writeHead(status, headers)
  return {
    signal: gone.signal,
    get hasBegun() {
      return outgoing.headersSent
    },
    write: (head, text) => void begun(head).write(text),
    end: (head, text) => void begun(head).end(text),
    destroy: () => void outgoing.destroy(),
  }
}

/** Responds to a call of `meteredFetch`. The caller gives up by its own signal, or by cancelling the stream. */
export class FetchResponder implements Responder {
  readonly response: Promise<Response>
  readonly signal: AbortSignal

  private readonly controller = new AbortController()
  private readonly encoder = new TextEncoder()
  private resolve?: (response: Response) => void
  private stream?: ReadableStreamDefaultController<Uint8Array>

  constructor(private readonly callerSignal: AbortSignal) {
    this.signal = this.controller.signal
    this.response = new Promise((resolve, reject) => {
      this.resolve = resolve
      this.signal.addEventListener('abort', () => {
        reject(this.signal.reason)
        this.stream?.error(this.signal.reason)
      })
    })
    if (callerSignal.aborted) this.abort()
    else callerSignal.addEventListener('abort', this.abort)
  }

  get hasBegun(): boolean {
    return this.stream !== undefined
  }

  write({ status, headers }: Head, text: string): void {
    if (this.signal.aborted) return
    if (!this.stream) {
      const body = new ReadableStream<Uint8Array>({
        start: (stream) => void (this.stream = stream),
        cancel: (reason) => this.controller.abort(reason),
      })
      this.resolve?.(new Response(body, { status, headers }))
    }
    this.stream?.enqueue(this.encoder.encode(text))
  }

  end(head: Head, text: string): void {
    this.callerSignal.removeEventListener('abort', this.abort)
    this.write(head, text)
    if (!this.signal.aborted) this.stream?.close()
  }

  destroy(error: unknown): void {
    this.callerSignal.removeEventListener('abort', this.abort)
    this.stream?.error(error)
  }

  private readonly abort = (): void => this.controller.abort(this.callerSignal.reason)
}

function statusOf(error: unknown): number {
  if (error instanceof ModelError) return error.failure.transient ? 502 : 400
  return codeOf(error) === 'bad_request' ? 400 : 403
}
