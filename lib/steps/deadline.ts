import type { Details, StepHandle } from '../run/index.js'

/**
 * The time at which this many seconds have passed since the step first started, in this process or an earlier one.
 * It counts from the step's first `start` record, so the step must be `durable`.
 */
export function deadlineOf(step: StepHandle, seconds: number): number {
  return (step.past?.startedAt ?? step.now()) + seconds * 1000
}

/** For `admit`, which comes before the `start` record: has that show when the wait ends. */
export function recordDeadline(step: StepHandle, seconds: number, more?: Details): undefined {
  step.annotate({ wakes_at: new Date(deadlineOf(step, seconds)).toJSON(), ...more })
}
