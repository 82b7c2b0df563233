import { request, type Dispatcher } from 'undici'
import { codeOf, messageOf } from '../../errors.js'
import { dispatcherFor } from '../../proxy.js'
import type { TraceSettings } from './settings.js'

/** OpenTelemetry's default. */
const TIMEOUT_MS = 10_000
/** The failures that show that nothing has arrived. After any other, the collector may have the spans. */
const NOT_CONNECTED = /^(ECONNREFUSED|ENOTFOUND|EAI_AGAIN|E(HOST|NET)UNREACH|UND_ERR_CONNECT_TIMEOUT)$/
const BUSY = [429, 503]

/** Why a collector has not taken a request. */
export interface Rejection {
  reason: string
  /** Whether the request can be sent again with no risk that its spans arrive twice. */
  mayRepeat?: boolean
}

/** A connection to a collector that speaks OTLP over HTTP. */
export class Collector {
  private readonly closing = new AbortController()
  private readonly dispatcher: Dispatcher = dispatcherFor(this.closing.signal)

  constructor(private readonly settings: TraceSettings) {}

  /** For a message. A query may hold a key. */
  get name(): string {
    return this.settings.url.origin + this.settings.url.pathname
  }

  get isClosed(): boolean {
    return this.closing.signal.aborted
  }

  /** Never throws. */
  async post(body: object): Promise<Rejection | undefined> {
    const { url, headers, timeoutMs = TIMEOUT_MS } = this.settings
    const timeout = new AbortController()
    const timer = setTimeout(() => timeout.abort(), timeoutMs)
    const signal = AbortSignal.any([this.closing.signal, timeout.signal])
    try {
      const { statusCode, body: reply } = await request(url, {
        method: 'POST',
        headers: { ...headers, 'content-type': 'application/json' },
        body: JSON.stringify(body),
        dispatcher: this.dispatcher,
        signal,
      })
      const text = await reply.text()
      if (statusCode >= 300) return { reason: `it answered HTTP ${statusCode}`, mayRepeat: BUSY.includes(statusCode) }
      return /"rejectedSpans"\s*:\s*"?[1-9]/.test(text) ? { reason: 'it rejected some of them' } : undefined
    } catch (error) {
      if (signal.aborted) return { reason: 'it did not answer in time' }
      const code = codeOf(error)
      return {
        reason: `it could not be reached (${code ?? messageOf(error)})`,
        mayRepeat: NOT_CONNECTED.test(code ?? ''),
      }
    } finally {
      clearTimeout(timer)
    }
  }

  /** Cuts off any request in flight. */
  async close(): Promise<void> {
    this.closing.abort()
    await this.dispatcher.destroy()
  }
}
