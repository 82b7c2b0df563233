import { setImmediate as nextTurn } from 'node:timers/promises'
import { Breach, Budget, NO_SPEND } from '../../envelope.js'
import { messageOf, StepbookError } from '../../errors.js'
import { never } from '../../timers.js'
import { isBinding, ReplayMismatch, type Slot } from '../replay/index.js'
import { baseId } from '../state/index.js'
import { encode, rebuildThrown, type Encoded } from '../values/index.js'
import { retryCount } from './backoff.js'
import { Execution, type Stored } from './execution.js'
import type { StepSpec } from './options.js'
import { currentScope, Scope, type Surroundings } from './scope.js'
import { trackCall } from './stranded.js'
import { Unawaited, watchForAwait, type Call } from './unawaited.js'

type Outcome = { output: unknown } | { error: unknown }

/**
 * The one primitive: gives a step's recorded result, or runs the step and records it first. `present` turns that result
 * into what the caller gets. A `then` would do the same, but would count as awaiting the step.
 */
export function runStep<Input, Output>(
  spec: StepSpec<Input, Output>,
  present?: (recorded: Output) => Output,
): Promise<Output> {
  const parent = currentScope()
  const call: Call = { id: baseId(parent.id, spec.name), isAwaited: false }
  const recorded = perform(parent, spec, call)
  const result = present ? recorded.then(present) : recorded
  // The flow may attach its handler after other steps have ended, so Node must not take this for an unhandled rejection.
  result.catch((error: unknown) => {
    const message = messageOf(error)
    parent.run.attached(Unawaited).add(parent, call, () => message)
  })
  trackCall(parent.run, spec.name, result)
  watchForAwait(result, call)
  return result
}

async function perform<Input, Output>(parent: Scope, spec: StepSpec<Input, Output>, call: Call): Promise<Output> {
  if (spec.once && retryCount(spec.retries) > 0) {
    throw new StepbookError('bad_option', `step ${spec.name}: a once step takes no retries. Drop one of the two.`)
  }
  if (parent.cancelled) return never()

  const input = encode(spec.input, 'input', call.id)
  let outcome: Outcome
  try {
    outcome = await settle(parent, spec, input, call)
  } catch (fault) {
    // This is the runner's own trouble, such as a damaged file, and not for the flow to catch.
    return parent.refuse(fault)
  }
  if ('error' in outcome) throw outcome.error
  return outcome.output as Output
}

async function settle<Input, Output>(
  parent: Scope,
  spec: StepSpec<Input, Output>,
  input: Encoded,
  call: Call,
): Promise<Outcome> {
  const { run } = parent
  const { id, past } =
    parent.siblingsNamed(spec.name).match(input, spec.childrenHoldInput) ?? (await unmatched(parent, spec.name, input))
  const scope = new Scope(run, id, surroundings(parent, spec, { id, past }), parent, past)
  call.id = id
  spec.onPlaced?.(id)
  parent.lastFailure = undefined
  if (past) {
    run.replay.noteCall(past)
    run.attached(Unawaited).recall(parent, call, past)
  }
  const excess = past ? undefined : parent.around.budget.countStep(id)
  if (excess) return turnDown(scope, excess)

  const { director } = run
  let stored: Stored
  let seq: number
  if (past?.result) {
    if (director.rerun?.includes(past)) await director.rerun.run(scope, spec, input)
    seq = past.result.seq
    const { output = null, error } = past.result
    stored = error === undefined ? { output: { json: output } } : { error: { json: error } }
    await run.replay.turnOf(past)
  } else {
    if (director.mayRun?.(scope, spec) === false) return scope.halt()
    ;({ stored, seq } = await new Execution(scope, spec, input, call).result())
    // One result a turn, as on a replay, so that what each one sets off is done before the next is seen.
    await nextTurn()
  }

  if (parent.cancelled) return scope.halt()
  scope.close()
  run.order.latestGiven = Math.max(run.order.latestGiven, seq)
  if ('output' in stored) return { output: run.values.read(stored.output) }
  const error = rebuildThrown(run.values.read(stored.error))
  parent.unseenFailures?.delete(id)
  parent.lastFailure = id
  run.failures.trace(error, id)
  return { error }
}

/** A step that is one too many is not recorded. Steps only add up, so a replay turns it down again. */
async function turnDown(scope: Scope, excess: StepbookError): Promise<Outcome> {
  if (excess instanceof Breach) scope.run.stop({ status: 'aborted', breach: excess })
  await nextTurn()
  if (scope.cancelled) return scope.halt()
  scope.close()
  return { error: excess }
}

/** Places a call whose input no record has, once it is clear that the records' own callers are not coming. */
async function unmatched(parent: Scope, name: string, input: Encoded): Promise<Slot> {
  await parent.run.replay.stalled()
  const place = parent.siblingsNamed(name).takeUnmatched()
  if (place.past && isBinding(place.past) && !place.past.kept)
    throw new ReplayMismatch(parent.run.id, place.past, input)
  return place
}

function surroundings<Input, Output>(parent: Scope, spec: StepSpec<Input, Output>, { id, past }: Slot): Surroundings {
  const { limits, workspace, sandbox, retries } = spec
  const { around } = parent
  if (!limits && workspace === undefined && !sandbox && !retries) return around
  const used = { spent: past?.spent ?? NO_SPEND, steps: past?.steps ?? 0 }
  return {
    ...around,
    budget: limits ? new Budget(limits, used, { step: id, parent: around.budget }) : around.budget,
    workspace: parent.resolve(workspace ?? '.'),
    sandbox: sandbox ? [...around.sandbox, sandbox] : around.sandbox,
    // A step that decides for itself what to retry is a single call, with no children to find again.
    mayRepeat: around.mayRepeat || (Boolean(retries) && !spec.retryAfter),
  }
}
