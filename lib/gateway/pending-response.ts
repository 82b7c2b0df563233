import { codeOf, messageOf, StepbookError } from '../errors.js'
import { ModelError } from '../providers/index.js'

/** The status and headers of a response. */
export interface Head {
  status: number
  headers: Record<string, string>
}

/** The response that a caller waits for. It begins early if there is text to stream, and ends when its step has. */
export class PendingResponse {
  readonly response: Promise<Response>
  /** Aborted if the caller gives up, by its own signal or by cancelling the stream. */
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

  end({ status, headers }: Head, text: string): void {
    this.callerSignal.removeEventListener('abort', this.abort)
    if (!this.stream) return this.resolve?.(new Response(text, { status, headers }))
    this.write({ status, headers }, text)
    if (!this.signal.aborted) this.stream.close()
  }

  /** Breaks a stream that has begun, so that it is not taken for complete. Otherwise answers with the error. */
  fail(error: unknown): void {
    this.callerSignal.removeEventListener('abort', this.abort)
    if (this.stream) this.stream.error(error)
    else this.resolve?.(errorResponse(error))
  }

  /** Answers a caller that is still waiting for its response to begin, although its run has ended. */
  release(run: string): void {
    if (!this.stream) this.fail(new StepbookError('run_ended', `run ${run} has ended, so this request gets no reply.`))
  }

  private readonly abort = (): void => this.controller.abort(this.callerSignal.reason)
}

/**
 * One of our errors, in a shape that the SDKs of all three protocols read. A `fetch` that threw would be reported as a
 * connection error, with the reason hidden, and retried.
 */
export function errorResponse(error: unknown, status = statusOf(error)): Response {
  const code = codeOf(error) ?? 'error'
  const body = { type: 'error', error: { type: code, code, message: messageOf(error) } }
  return Response.json(body, { status, headers: { 'x-should-retry': String(status >= 500) } })
}

function statusOf(error: unknown): number {
  if (error instanceof ModelError) return error.failure.transient ? 502 : 400
  return codeOf(error) === 'bad_request' ? 400 : 403
}
