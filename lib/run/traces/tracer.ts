import { codeOf, messageOf } from '../../errors.js'
import type { Json } from '../../formats/json.js'
import { clip } from '../../formats/phrases.js'
import { toPlainJson } from '../../formats/plain-json.js'
import { maskData, maskText } from '../../formats/secrets.js'
import type { RunHandle } from '../engine/index.js'
import type { JournalRecord, RunEntry } from '../state/index.js'
import { Collector, type Rejection } from './collector.js'
import { describeRun, describeStep, exportRequest, type Span } from './otlp.js'
import { traceSettings } from './settings.js'
import { SpanFold, type EndedSpan } from './span-fold.js'

const SEND_EVERY_MS = 250
const RETRY_MS = 2000
/** How long the last spans have to leave. After a signal it is shorter, since the process must end in two seconds. */
const CLOSE_MS = 2000
const INTERRUPTED_CLOSE_MS = 500
/** Bounds the memory that a dead collector can cost. */
const MAX_QUEUED = 50_000
/** With these, a request stays within the few megabytes that collectors take. */
const BATCH = { plain: 512, withContent: 32 }
const MAX_CONTENT_LENGTH = 32_768

/**
 * Sends a run's spans to a collector while this process has the run. The run never waits for it, and it loses a span
 * rather than send it twice.
 */
export class Tracer {
  private readonly settings = traceSettings()
  private readonly collector = new Collector(this.settings)
  private fold = new SpanFold()
  /** Whether the earlier process whose records are being read has sent its own spans. */
  private wasSent = false
  private queue: EndedSpan[] = []
  private header?: RunEntry
  private run?: RunHandle
  /** Until this process has written, it may yet be refused. The next one would then send the same spans. */
  private hasWritten = false
  private timer?: NodeJS.Timeout
  private sending?: Promise<void>
  private retryAt = 0
  /** The warning about the first spans that were lost. */
  private loss?: string

  /** Takes a record of an earlier process. This one sends the spans that have ended since the last that sent any. */
  takeEarlier(record: JournalRecord): void {
    if (record.type === 'run') this.header = record
    if (record.type === 'run' || record.type === 'resume') this.wasSent = record.otlp === true
    // The steps that a fork has copied belong to its original's trace.
    if (record.type === 'fork') this.fold = new SpanFold()
    for (const span of this.fold.apply(record)) this.queue.push(span)
    if (this.wasSent || record.type === 'fork') this.queue = []
  }

  /** Takes a record of this process, once it is on disk. */
  take(record: JournalRecord): void {
    if (record.type === 'run') this.header = record
    this.hasWritten = true
    for (const span of this.fold.apply(record)) {
      // Without the span of the process itself, the others would have no root.
      if (this.queue.length < MAX_QUEUED || record.type === 'end') this.queue.push(span)
      else this.noteLoss('it has fallen too far behind')
    }
  }

  /** Call this outside the flow. A timer or a request that began inside it would count as work that the flow awaits. */
  start(run: RunHandle): void {
    this.run = run
    this.timer = setInterval(() => {
      if (performance.now() >= this.retryAt) this.sending ??= this.send().finally(() => (this.sending = undefined))
    }, SEND_EVERY_MS).unref()
  }

  /** Sends what is left. Resolves with a warning if any spans were lost. */
  async close(): Promise<string | undefined> {
    clearInterval(this.timer)
    const usualMs = this.run?.ending?.status === 'interrupted' ? INTERRUPTED_CLOSE_MS : CLOSE_MS
    const deadline = setTimeout(() => void this.collector.close(), this.settings.timeoutMs ?? usualMs)
    await this.sending
    await this.send({ isLast: true })
    clearTimeout(deadline)
    await this.collector.close()
    return this.loss
  }

  private async send({ isLast = false } = {}): Promise<void> {
    const size = this.settings.withContent ? BATCH.withContent : BATCH.plain
    while (this.hasWritten && this.queue.length > 0) {
      const batch = this.queue.splice(0, size)
      // A large value that cannot be read costs only its batch.
      const rejection = await this.post(batch).catch((error: unknown): Rejection => ({ reason: messageOf(error) }))
      if (!rejection) continue
      if (rejection.mayRepeat && !isLast) return this.putOff(batch, rejection.reason)
      this.noteLoss(rejection.reason)
      if (rejection.mayRepeat || this.collector.isClosed) return
    }
  }

  private putOff(batch: EndedSpan[], reason: string): void {
    this.queue.unshift(...batch)
    this.retryAt = performance.now() + RETRY_MS
    const message = `Spans are being held back from the collector at ${this.collector.name}: ${reason}.`
    if (!this.run?.ending) this.run?.warnOnce('spans_delayed', message)
  }

  private async post(batch: EndedSpan[]): Promise<Rejection | undefined> {
    const { header, run, settings } = this
    if (!header || !run) return undefined
    const spans = batch.map((span) => describe(span, run, settings.withContent))
    return this.collector.post(exportRequest(header, spans, settings.resource))
  }

  private noteLoss(reason: string): void {
    if (this.loss !== undefined) return
    this.loss = `Some spans may be missing from the collector at ${this.collector.name}: ${reason}.`
    if (!this.run?.ending) this.run?.warn('spans_lost', this.loss)
  }
}

/** An error's message counts as content, since it often quotes a reply, a file or a command's output. */
function describe(span: EndedSpan, { id, settings, values }: RunHandle, withContent: boolean): Span {
  const { from, to, status } = span
  const place = { key: String(span.key), parent: span.parent && String(span.parent.key), from, to }
  if (!('record' in span)) {
    const { reason = '', spend } = span.end ?? {}
    const hasFailed = ['failed', 'aborted', 'crashed'].includes(status)
    const error = hasFailed ? (withContent || status === 'aborted' ? reason : '') : undefined
    return { ...describeRun({ id, flow: settings.flow, status, usd: spend?.usd }), ...place, error }
  }

  const { record, spend } = span
  const thrown = status === 'failed' ? values.recorded(record.error as Json) : undefined
  const failure = status === 'failed' ? { code: codeOf(thrown) } : undefined
  const subject = describeStep({ ...record, model: record.model, status, spend, failure })
  if (!withContent) return { ...subject, ...place, error: failure && '' }

  const textOf = (json: unknown): string | undefined =>
    json === undefined ? undefined : clip(toPlainJson(maskData(values.recorded(json as Json))), MAX_CONTENT_LENGTH)
  const content = { 'stepbook.step.input': textOf(record.input), 'stepbook.step.output': textOf(record.output) }
  const error = failure && clip(maskText(messageOf(thrown)), MAX_CONTENT_LENGTH)
  return { ...subject, ...place, attributes: { ...subject.attributes, ...content }, error }
}
