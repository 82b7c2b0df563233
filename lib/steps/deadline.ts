import type { Scope } from '../run/scope.js'

/**
 * Fixes a time this many seconds after the step first started, and gives how many are left at any moment. It counts
 * from the step's first `start` record, so the step must be `durable`.
 */
export function countdown(scope: Scope, seconds: number): () => number {
  const due = (scope.past?.startedAt ?? Date.now()) + seconds * 1000
  return () => Math.max(0, (due - Date.now()) / 1000)
}
