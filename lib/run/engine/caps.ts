import { Breach, NO_SPEND, type Envelope } from '../../envelope.js'
import { pausesKnown, runningNow, unconfirmedPauseMs, watchPauses } from '../../pauses.js'
import { afterRunning } from '../../timers.js'
import type { ClockEntry, RunSpend } from '../state/index.js'
import type { Scope } from './scope.js'

/** The time of day may drift this far from the running time before a `clock` record corrects it. */
const DRIFT_MS = 1000
/** A process writes a record at least once in this share of its age, so a crash hides no more of its time than that. */
const SILENCE = { share: 0.1, leastMs: 250, mostMs: 60_000 }

/** Enforces what no reservation can: the run's `max_seconds`, and spend that turned out higher than was reserved. */
export class Caps {
  constructor(
    private readonly envelope: Envelope,
    private readonly root: Scope,
    readonly stopwatch: Stopwatch,
    /** The running time of earlier processes. */
    private readonly earlierSeconds: number,
    private readonly onBreach: (breach: Breach) => void,
  ) {}

  get spend(): RunSpend {
    return { ...this.root.inherited.budget.committed, seconds: this.seconds }
  }

  /** Aborts the run now if it is over a cap, and later when its time is up. */
  enforce(): void {
    this.checkSpend()
    this.checkTime()
    const { max_seconds } = this.envelope
    if (max_seconds === undefined || this.root.cancelled) return
    this.stopwatch.keepRecording()
    const cancel = afterRunning(max_seconds - this.seconds + 0.001, () => void pausesKnown().then(() => this.enforce()))
    this.root.signal.addEventListener('abort', cancel)
  }

  checkSpend(step?: string): void {
    const excess = this.root.inherited.budget.errorIfOverSpent(NO_SPEND, step)
    if (excess instanceof Breach) this.onBreach(excess)
  }

  checkTime(): void {
    const { max_seconds } = this.envelope
    if (max_seconds === undefined || this.seconds < max_seconds) return
    const { inherited, stepInFlight } = this.root
    const excess = inherited.budget.excess('seconds', { spent: this.seconds, needed: 0 }, stepInFlight)
    if (excess instanceof Breach) this.onBreach(excess)
  }

  private get seconds(): number {
    return Math.round((this.earlierSeconds + this.stopwatch.seconds) * 1000) / 1000
  }
}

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
    const unconfirmed = this.isStopped ? 0 : unconfirmedPauseMs()
    return Math.round(Math.max(0, runningNow() - unconfirmed - this.began)) / 1000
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
