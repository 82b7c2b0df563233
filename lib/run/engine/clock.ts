import { delay } from '../../timers.js'

/** The time as sleeps, polls and backoff see it. */
export interface Clock {
  /** In milliseconds, as `Date.now()`. */
  now(): number
  /** Rejects if the signal is aborted first. `isRunning` tells a clock that skips whether any step is still at work. */
  wait(seconds: number, signal: AbortSignal, isRunning?: () => boolean): Promise<void>
  /** How long the runner waits for flow code that is busy outside any step, before it takes the run for idle. */
  readonly patienceSeconds: number
}

/** A timer does not run while the machine is suspended, so a long wait checks the date this often. */
const LONGEST_TIMER_SECONDS = 60

/** The clock of every run but a test's. */
export const WALL_CLOCK: Clock = {
  now: () => Date.now(),
  async wait(seconds, signal) {
    const due = Date.now() + seconds * 1000
    do await delay(Math.min((due - Date.now()) / 1000, LONGEST_TIMER_SECONDS), signal)
    while (Date.now() < due)
  },
  patienceSeconds: 1,
}
