import { never } from '../../timers.js'
import type { Waiting } from '../state/index.js'
import { WALL_CLOCK } from './clock.js'
import type { Run } from './run.js'
import type { Scope } from './scope.js'
import type { Answer, Suspension } from './verb.js'

/** The scopes that have received the answer that the journal holds for them. If they reject it, they wait for another. */
const answered = new WeakSet<Scope>()

/**
 * The one way to wait, under sleeps, polls, backoff, questions and approvals. It returns an answer if one comes before
 * `wakesAt`, and otherwise nothing. Cancelling the scope rejects a wait for a time, and halts a wait for a person.
 */
export async function suspend(
  run: Run,
  scope: Scope,
  { wakesAt = Infinity, key }: Suspension,
): Promise<Answer | undefined> {
  const seconds = Math.max(0, (wakesAt - run.clock.now()) / 1000)
  try {
    if (key) return recordedAnswer(run, scope) ?? (await answerWithin(seconds, run, scope, { id: scope.id, ...key }))
    scope.transition('sleep')
    await run.clock.wait(seconds, scope.signal, () => run.root.isRunning)
    return undefined
  } catch (error) {
    if (key && scope.cancelled) return scope.halt()
    throw error
  } finally {
    scope.transition('wake')
  }
}

function recordedAnswer(run: Run, scope: Scope): Answer | undefined {
  const answer = scope.past?.answer
  if (!answer || answered.has(scope)) return undefined
  answered.add(scope)
  return { at: answer.at, value: run.values.recorded(answer.value) }
}

async function answerWithin(seconds: number, run: Run, scope: Scope, waiting: Waiting): Promise<Answer | undefined> {
  const over = new AbortController()
  const signal = AbortSignal.any([scope.signal, over.signal])

  async function fromPerson(): Promise<Answer> {
    const text = waiting.kind === 'question' ? await run.plugs.prompter?.(waiting, signal) : undefined
    signal.throwIfAborted()
    if (text !== undefined) return { at: run.clock.now(), text }
    run.shared(SuspendedSteps).add(scope, waiting, signal)
    scope.transition('block')
    return never()
  }

  // A test that skips waits must not skip the time that a person has.
  const timeUp = WALL_CLOCK.wait(seconds, signal).then(() => undefined)
  try {
    return await (seconds > 0 ? Promise.race([fromPerson(), timeUp]) : timeUp)
  } finally {
    over.abort()
  }
}

/** The steps that wait for a person. It ends the run as `waiting` once there is one and nothing else can move. */
class SuspendedSteps {
  private readonly steps = new Map<Scope, Waiting>()

  constructor(run: Run) {
    // The loser of a race may still be waiting inside a step that has returned.
    const isWanted = (scope: Scope): boolean => ![...scope.lineage()].some(({ isFinished }) => isFinished)
    run.whileIdle(() => {
      const waiting = [...this.steps].flatMap(([scope, each]) => (isWanted(scope) ? each : []))
      if (waiting.length > 0) run.stop({ status: 'waiting', waiting })
    })
  }

  add(scope: Scope, waiting: Waiting, until: AbortSignal): void {
    this.steps.set(scope, waiting)
    until.addEventListener('abort', () => this.steps.delete(scope))
  }
}
