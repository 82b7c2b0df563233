import type { Run } from './run.js'
import type { Scope } from './scope.js'
import type { Answer, Suspension } from './verb.js'

/** The scopes that have received the answer that the journal holds for them. If they reject it, they wait for another. */
const answered = new WeakSet<Scope>()

/**
 * The one way to wait, under sleeps, polls, backoff, questions, approvals and messages. It returns an answer if one comes
 * before `wakesAt`, and otherwise nothing. Cancelling the scope rejects a wait for a time, and halts any other.
 */
export async function suspend(run: Run, scope: Scope, until: Suspension): Promise<Answer | undefined> {
  // Not `AbortSignal.any`: Node 20 would keep that signal's listeners, and the run with them, for ever.
  const over = new AbortController()
  const cancel = (): void => over.abort(scope.signal.reason)
  scope.signal.addEventListener('abort', cancel, { signal: over.signal })
  if (scope.cancelled) cancel()
  try {
    const recorded = until.key && recordedAnswer(run, scope)
    return recorded ?? (await run.suspended.add(scope, until, over.signal))
  } catch (error) {
    if (until.key && scope.cancelled) return scope.halt()
    throw error
  } finally {
    over.abort()
    scope.transition('wake')
  }
}

function recordedAnswer(run: Run, scope: Scope): Answer | undefined {
  const answer = scope.past?.answer
  if (!answer || answered.has(scope)) return undefined
  answered.add(scope)
  return { at: answer.at, value: run.values.recorded(answer.value) }
}
