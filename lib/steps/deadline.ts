import type { Scope } from '../run/index.js'

/**
 * Fixes a time this many seconds after the step first started, and gives how many are left at any moment. It counts
 * from the step's first `start` record, so the step must be `durable`.
 */
export function countdown({ past, run: { clock } }: Scope, seconds: number): () => number {
  const due = (past?.startedAt ?? clock.now()) + seconds * 1000
  return () => Math.max(0, (due - clock.now()) / 1000)
}
