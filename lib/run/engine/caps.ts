import { Breach, NO_SPEND, type Envelope } from '../../envelope.js'
import { pausesKnown } from '../../pauses.js'
import { afterRunning } from '../../timers.js'
import type { RunSpend } from '../state/index.js'
import type { Scope } from './scope.js'
import type { Stopwatch } from './stopwatch.js'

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
