import type { Scope } from '../run/scope.js'
import { delay } from '../run/timers.js'

/** A timer does not run while the machine is suspended, so a long wait looks at the clock now and then. */
const LONGEST_NAP_SECONDS = 60

/**
 * Fixes a time this many seconds after the step first started, and gives how many are left at any moment. It counts
 * from the step's first `start` record, so the step must be `durable`.
 */
export function countdown(scope: Scope, seconds: number): () => number {
  const due = (scope.past?.startedAt ?? Date.now()) + seconds * 1000
  return () => Math.max(0, (due - Date.now()) / 1000)
}

/** Waits until this many seconds after the step first started. */
export async function waitOut(scope: Scope, seconds: number): Promise<void> {
  const left = countdown(scope, seconds)
  while (left() > 0) await delay(Math.min(left(), LONGEST_NAP_SECONDS), scope.signal)
}
