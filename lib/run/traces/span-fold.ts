// Folds records into the spans that they end. A span is sent once and cannot be amended, so it covers one process's work:
// whatever is open when a process ends is closed, and the next process begins new spans in the same trace.
import { addSpend, NO_SPEND, unconfirmed, type Charge, type Spend } from '../../envelope.js'
import {
  parentId,
  ROOT,
  type EndEntry,
  type JournalRecord,
  type Recorded,
  type StartEntry,
  type StepEntry,
} from '../state/index.js'

interface Interval {
  /** The `seq` of the record that began it. */
  key: number
  parent?: Interval
  /** In milliseconds since 1970. */
  from: number
}

interface OpenStep extends Interval {
  /** Its result, once it has one. */
  record: Recorded<StartEntry | StepEntry>
  spend: Charge
  /** What the attempt in flight holds. */
  reserved?: Spend
}

/** One process's work on the run, or on one of its steps. */
export type EndedSpan = Interval & { to: number; status: string } & (OpenStep | { end?: EndEntry })

export class SpanFold {
  private readonly open = new Map<string, OpenStep>()
  private segment?: Interval & { isWorthASpan: boolean }
  /** The first process's span, which is the parent of the later ones'. */
  private root?: Interval
  private lastAt = 0

  /** Returns the spans that end with this record. */
  apply(record: JournalRecord): EndedSpan[] {
    const at = Date.parse(record.at)
    switch (record.type) {
      case 'run':
      case 'resume': {
        const crashed = this.closeSegment()
        // Queueing a run is not work on it.
        this.segment = { key: record.seq, parent: this.root, from: at, isWorthASpan: record.otlp === true }
        this.lastAt = at
        return crashed
      }
      case 'start':
        this.lastAt = at
        Object.assign(this.stepOf(record, at), { record, reserved: record.reserved })
        return []
      case 'attempt': {
        this.lastAt = at
        const step = this.open.get(record.id)
        if (step) Object.assign(step, { spend: addSpend(step.spend, record.spend), reserved: undefined })
        return []
      }
      case 'step': {
        this.lastAt = at
        const step = this.stepOf(record, at - record.ms)
        this.open.delete(record.id)
        const status = 'error' in record ? 'failed' : 'completed'
        return [{ ...step, record, spend: addSpend(step.spend, record.spend), to: at, status }]
      }
      case 'end':
        this.lastAt = at
        return this.closeSegment(record)
      case 'clock':
        this.lastAt = at
        return []
      default:
        return []
    }
  }

  /** A `start` record is written after a delay, so a step's result or its children may show that it began earlier. */
  private stepOf(record: OpenStep['record'], from: number): OpenStep {
    const parent = this.parentOf(record.id)
    const step = this.open.get(record.id) ?? { key: record.seq, parent, from, record, spend: NO_SPEND }
    this.open.set(record.id, step)
    if (this.segment) this.segment.isWorthASpan = true
    for (let each: Interval | undefined = step; each && each.from > from; each = each.parent) each.from = from
    return step
  }

  private parentOf(id: string): Interval | undefined {
    for (let outer = parentId(id); outer !== ROOT; outer = parentId(outer)) {
      if (this.open.has(outer)) return this.open.get(outer)
    }
    return this.segment
  }

  /** With no `end`, its process has died. */
  private closeSegment(end?: EndEntry): EndedSpan[] {
    const { segment, lastAt: to } = this
    const waiting = new Set(end?.waiting?.map(({ id }) => id))
    const steps = [...this.open.values()].map((step) => ({
      ...step,
      spend: addSpend(step.spend, unconfirmed(step.reserved ?? NO_SPEND)),
      to,
      status: waiting.has(step.record.id) ? 'waiting' : 'unfinished',
    }))
    this.open.clear()
    this.segment = undefined
    if (!segment?.isWorthASpan) return []
    this.root ??= segment
    return [...steps, { ...segment, to, status: end?.status ?? 'crashed', end }]
  }
}
