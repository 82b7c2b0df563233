import { unconfirmedPauseMs, runningNow, watchPauses } from '../../pauses.js'
import type { ClockEntry } from '../state/index.js'

/** The time of day may drift this far from the running time before a `clock` record corrects it. */
const DRIFT_MS = 1000
/** A process writes a record at least once in this share of its age, so a crash hides no more of its time than that. */
const SILENCE = { share: 0.1, leastMs: 250, mostMs: 60_000 }

/**
 * The time that one process has spent on a run, without any that it was stopped or asleep for. After a crash that is
 * worked out from the times of its records, so this adds `clock` records where those would mislead.
 */
export class Stopwatch {
  private readonly began = runningNow()
  private readonly unwatch = watchPauses()
  /** The time of day less the running time, as the journal has it. */
  private offset = Date.now() - this.began
  private lastRecordAt = this.began
  private timer?: NodeJS.Timeout
  private isStopped = false

  constructor(private readonly record: (entry: ClockEntry) => void) {}

  get seconds(): number {
    // Time that may turn out to be a pause must not break a cap.
    const doubtful = this.isStopped ? 0 : unconfirmedPauseMs()
    return Math.round(Math.max(0, runningNow() - doubtful - this.began)) / 1000
  }

  /** Called before each record. Returns a `clock` record if the machine has slept, or its clock was set, since the last. */
  beforeRecord(): ClockEntry | undefined {
    this.lastRecordAt = runningNow()
    if (!this.hasDrifted) return undefined
    this.offset = Date.now() - this.lastRecordAt
    return { type: 'clock', seconds: this.seconds }
  }

  /** From now on, records the time during long steps too. Otherwise a run that keeps crashing in one never reaches a cap. */
  keepRecording(): void {
    if (this.isStopped) return
    this.timer ??= setInterval(() => {
      const now = runningNow()
      const allowed = Math.min(Math.max((now - this.began) * SILENCE.share, SILENCE.leastMs), SILENCE.mostMs)
      const isDue = now - this.lastRecordAt >= allowed || this.hasDrifted
      if (isDue && unconfirmedPauseMs() === 0) this.record({ type: 'clock', seconds: this.seconds })
    }, SILENCE.leastMs / 2).unref()
  }

  stop(): void {
    this.isStopped = true
    clearInterval(this.timer)
    this.unwatch()
  }

  private get hasDrifted(): boolean {
    return Math.abs(Date.now() - runningNow() - this.offset) >= DRIFT_MS
  }
}
