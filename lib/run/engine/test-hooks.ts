import type { StandIn } from '../../providers/index.js'
import { delay } from '../../timers.js'
import type { PastStep } from '../state/index.js'
import type { Encoded } from '../values/index.js'
import type { StepSpec } from './options.js'
import type { Scope } from './scope.js'

/** How a test, a rehearsal or a replay bends a run. An ordinary run has no director. */
export interface TestHooks {
  clock?: Clock
  standIn?: StandIn
  /** A word that has the flow's own files evaluated anew, though this process has loaded them before. */
  cacheKey?: string
  /** What every tool gives, without its body being run or approved. */
  toolResult?: (tool: string) => string
  /** Whether a step that has no recorded result may run. If not, its branch halts. */
  mayRun?<Input, Output>(scope: Scope, spec: StepSpec<Input, Output>): boolean
  /** Finished steps whose bodies are run again, before their recorded results are given. */
  rerun?: {
    includes(past: PastStep): boolean
    run<Input, Output>(scope: Scope, spec: StepSpec<Input, Output>, input: Encoded): Promise<void>
  }
}

/** The time as sleeps, polls and backoff see it. */
export interface Clock {
  /** In milliseconds, as `Date.now()`. */
  now(): number
  /** Rejects if the scope is cancelled first. */
  wait(seconds: number, scope: Scope): Promise<void>
  /** How long the runner waits for flow code that is busy outside any step, before it ends a run as `waiting`. */
  readonly patienceSeconds: number
}

/** A timer does not run while the machine is suspended, so a long wait looks at the clock now and then. */
const LONGEST_NAP_SECONDS = 60

/** The clock of a run that has no director. */
export const WALL_CLOCK: Clock = {
  now: () => Date.now(),
  async wait(seconds, { signal }) {
    const due = Date.now() + seconds * 1000
    do await delay(Math.min((due - Date.now()) / 1000, LONGEST_NAP_SECONDS), signal)
    while (Date.now() < due)
  },
  patienceSeconds: 1,
}
