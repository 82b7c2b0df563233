import path from 'node:path'
import { setImmediate as nextTurn } from 'node:timers/promises'
import { Breach, Budget, NO_SPEND } from '../../envelope.js'
import { codeOf, messageOf, StepbookError } from '../../errors.js'
import { never } from '../../timers.js'
import { isBinding, ReplayMismatch, type Slot } from '../replay/index.js'
import { baseId, type Recorded, type StepEntry } from '../state/index.js'
import { encode, encodeThrown, rebuildThrown, type Encoded } from '../values/index.js'
import { Attempts } from './attempts.js'
import { currentFrame, outsideFrames, type Frame } from './frame.js'
import { watchInterest, type Call } from './interest.js'
import { OnceStep } from './once.js'
import { retryCount, runWithRetries } from './retries.js'
import { Scope } from './scope.js'
import { queueStart, recordResult, wholeInput, type Result, type Step } from './step-records.js'
import { trackCall } from './stranded.js'
import { hookedStep } from './test-hooks.js'
import type { InheritedContext, StepSpec } from './verb.js'

/** What the caller gets: copies that have been through the journal. */
type Outcome = { output: unknown } | { error: unknown }

/**
 * The one primitive, on which `step()` and every other verb is built. `present` turns the step's result into what the
 * caller gets. A `then` would do the same, but would count as awaiting the step.
 */
export function runStep<Input, Output, Presented = Output>(
  spec: StepSpec<Input, Output>,
  present?: (output: Output) => Presented,
): Promise<Presented> {
  const caller = currentFrame()
  const call: Call = { id: baseId(caller.id, spec.name), isAwaited: false, isReturning: false, after: 0 }
  const promise = outsideFrames(() => performStep(caller, spec, call)).then(
    (outcome) => {
      if ('error' in outcome) throw outcome.error
      const output = outcome.output as Output
      return present ? present(output) : (outcome.output as Presented)
    },
    // This is the runner's own trouble, such as a damaged file, and not for the flow to catch.
    (fault: unknown) => caller.refuse(fault),
  )
  // The flow may attach its handler after other steps have ended, so Node must not take this for an unhandled rejection.
  promise.catch((error: unknown) => caller.run.unawaited.add(caller.scope, call, messageOf(error)))
  trackCall(caller.run, spec.name, promise)
  watchInterest(promise, call)
  return promise
}

/** The whole life of a step, from its call to its result. If the run stops on the way, it never settles. */
async function performStep<Input, Output>(caller: Frame, spec: StepSpec<Input, Output>, call: Call): Promise<Outcome> {
  const { run } = caller
  const { replay, recorder, plugs } = run
  if (caller.scope.cancelled) return never()
  const input = checkedInput(spec, call)
  if ('error' in input) return input

  // 1. Take an id. On a resume, that finds what the journal holds of this step.
  const ids = caller.idsFor(spec.name)
  const matched = spec.recordOf ? ids.takeRecord(spec.recordOf()) : ids.match(input, spec.childrenHoldInput)
  const slot = matched ?? (await slotForUnmatched(caller, spec, input))
  const step = openStep(caller, spec, input, call, slot)
  const { scope } = step
  const { id, past } = slot

  // 2. A finished step never runs again. Its result is returned in the order of the journal.
  if (past?.result) {
    const record = past.result
    if (plugs.testHooks?.rerun?.includes(past)) await plugs.testHooks.rerun.run(hookedStep(step))
    await replay.turnOf(past)
    return returnResult(step, resultIn(record), record.seq)
  }

  // 3. Anything else is new work. It waits for the replay to end, unless the replay needs it to run.
  const excess = past ? undefined : caller.inherited.budget.countStep(id)
  if (excess) return rejectExcess(step, excess)
  if (plugs.testHooks?.mayRun?.(hookedStep(step)) === false) return scope.halt()
  if (isReplayInProgress(step) && !isNeededByReplay(step)) await replay.drained()
  if (!scope.inherited.inCleanUp) run.caps.checkTime()
  if (scope.cancelled || isLeftForNextOwner(step)) return scope.halt()

  // 4. Run the body.
  scope.transition('start')
  scope.isOnceInFlight = Boolean(spec.once)
  run.onStart?.(id)
  const attempts = new Attempts(step)
  let result: Result
  try {
    result = { output: await runBody(step, attempts) }
  } catch (error) {
    result = await failureOf(step, attempts, error)
  }
  const { ms } = attempts
  const snapshot = plugs.snapshotAfter && (await plugs.snapshotAfter(id, spec.kind))

  // 5. Record the result, after all that is being replayed, and wait until it is on disk.
  if (isReplayInProgress(step)) await waitForReplay(step)
  if (scope.isSuperseded) return scope.halt()
  scope.isOnceInFlight = false
  call.isReturning = true
  if ('error' in result) run.failures.noteRecorded(scope)
  const unawaited = run.unawaited.toRecord(scope, attempts.frame?.scope, 'error' in result ? call : undefined)
  const seq = recordResult(step, attempts, result, { ms, unawaited, snapshot })
  await recorder.durable()

  // 6. Return it: one result in each turn of the event loop, so that the flow sees the same order as on a replay.
  await nextTurn()
  return returnResult(step, result, seq)
}

/** The input as the journal will hold it, or the caller's mistake. */
function checkedInput<Input, Output>(spec: StepSpec<Input, Output>, call: Call): Encoded | { error: unknown } {
  if (spec.once && retryCount(spec.retries) > 0) {
    const message = `step ${spec.name}: a once step takes no retries. Drop one of the two.`
    return { error: new StepbookError('bad_option', message) }
  }
  try {
    return encode(spec.input, 'input', call.id)
  } catch (error) {
    return { error }
  }
}

/**
 * For a call whose input matches no record. It waits until the replay stalls, in case other calls match those records.
 * Then it takes the next id, or throws if that id has finished work for another input.
 */
async function slotForUnmatched<Input, Output>(
  caller: Frame,
  spec: StepSpec<Input, Output>,
  input: Encoded,
): Promise<Slot> {
  const { run } = caller
  // A change is expected then, and a stall for each would take a second. Calls that were made together still go first.
  await (run.keptSteps ? nextTurn() : run.replay.stalled())
  const ids = caller.idsFor(spec.name)
  if (run.keptSteps && spec.isNeverKept) return ids.takeRecord(undefined)
  const slot = ids.takeUnmatched()
  if (!slot.past || !isBinding(slot.past) || slot.past.kept) return slot
  if (!run.keptSteps) throw new ReplayMismatch(run.id, slot.past, wholeInput(spec, input), run.values)
  run.keptSteps.add(slot.past)
  return slot
}

/** Puts a step in the tree of what is in flight, and tells those who keep track of calls. */
function openStep<Input, Output>(
  { run, scope: parent }: Frame,
  spec: StepSpec<Input, Output>,
  input: Encoded,
  call: Call,
  slot: Slot,
): Step<Input, Output> {
  const { id, past } = slot
  const scope = new Scope(id, inherit(parent.inherited, spec, slot), parent, past, call)
  call.id = id
  call.after = run.recorder.latestReturned
  spec.onId?.(id)
  run.failures.noteCall(parent)
  run.suspended.noteCall()
  if (past) {
    run.replay.noteCall(past)
    run.unawaited.recall(parent, call, past)
  }
  return { run, scope, spec, input, call }
}

/** The parent's context, with what this step's options change. */
function inherit<Input, Output>(outer: InheritedContext, spec: StepSpec<Input, Output>, slot: Slot): InheritedContext {
  const { limits, sandbox, env, retries } = spec
  if (!limits && spec.workspace === undefined && !sandbox && !env && !retries) return outer
  const used = { spent: slot.past?.spent ?? NO_SPEND, steps: slot.past?.steps ?? 0 }
  const workspace = path.resolve(outer.workspace, spec.workspace ?? '.')
  return {
    ...outer,
    workspace,
    budget: limits ? new Budget(limits, used, { step: slot.id, parent: outer.budget }) : outer.budget,
    sandbox: sandbox ? [...outer.sandbox, { settings: sandbox, workspace }] : outer.sandbox,
    env: env ? { ...outer.env, ...env } : outer.env,
    // A step that decides for itself what to retry is a single call, with no children to find again.
    mayRepeat: outer.mayRepeat || (Boolean(retries) && !spec.retryAfter),
  }
}

/** A step that is one too many is not recorded. The count only grows, so a replay rejects it again. */
async function rejectExcess<Input, Output>({ run, scope }: Step<Input, Output>, excess: Error): Promise<Outcome> {
  if (excess instanceof Breach) run.stop({ status: 'aborted', breach: excess })
  await nextTurn()
  if (scope.cancelled) return scope.halt()
  scope.transition('finish')
  return { error: excess }
}

function isReplayInProgress<Input, Output>({ run, scope }: Step<Input, Output>): boolean {
  return !run.replay.isDrained && !scope.inherited.inCleanUp
}

/** A run that is being handed back starts no step, unless a once step could not finish without it. */
function isLeftForNextOwner<Input, Output>({ run, scope }: Step<Input, Output>): boolean {
  return run.isDraining && !scope.isInOnceStep && !scope.inherited.inCleanUp
}

/** A parent must run for its recorded children to be called. But a once step that was cut off needs a decision first. */
function isNeededByReplay<Input, Output>({ scope: { past }, spec }: Step<Input, Output>): boolean {
  return past !== undefined && past.children.length > 0 && !(spec.once && past.cutOff)
}

async function waitForReplay<Input, Output>({ run, scope }: Step<Input, Output>): Promise<void> {
  scope.transition('defer')
  await run.replay.drained()
  scope.transition('start')
}

/** The step's output: what its body returns, or what a person has given in its place. */
async function runBody<Input, Output>(step: Step<Input, Output>, attempts: Attempts<Input, Output>): Promise<Encoded> {
  const { scope, spec } = step
  // A step that waits for a reservation takes its place in the journal's order only once it has one.
  if (!spec.admit) queueStart(step, attempts)
  if (scope.past?.answer && !spec.readsAnswer) return { json: scope.past.answer.value }
  if (spec.once) return new OnceStep(step, attempts).run()
  const mayRetry = spec.retries || spec.fallBack || scope.past?.backoff
  return encode(await (mayRetry ? runWithRetries(step, attempts) : attempts.run()), 'output', scope.id)
}

/** An error as a step's result. A step that was told to stop gets none: it stays unfinished, and a resume runs it. */
async function failureOf<Input, Output>(
  { run, scope, call }: Step<Input, Output>,
  attempts: Attempts<Input, Output>,
  error: unknown,
): Promise<Result> {
  if (error instanceof Breach) run.stop({ status: 'aborted', breach: error })
  const { cancelled, parent } = scope
  const isCancellation = cancelled && (error === cancelled.reason || codeOf(error) === 'ABORT_ERR')
  if (parent && !isCancellation) run.unawaited.add(parent, call, messageOf(error))
  if (!cancelled) return { error: encodeThrown(error), causes: run.failures.causesOf(error, attempts.frame?.scope) }
  attempts.cutShort(error)
  return scope.halt()
}

function resultIn({ output = null, error }: Recorded<StepEntry>): Result {
  return error === undefined ? { output: { json: output } } : { error: { json: error } }
}

/** Decodes a recorded result for the caller, so that a first run sees just what a replay will. */
function returnResult<Input, Output>(
  { run, scope, call }: Step<Input, Output>,
  result: Result,
  seq: number,
): Outcome | Promise<never> {
  if (scope.parent?.cancelled) return scope.halt()
  scope.transition('finish')
  call.isReturning = false
  run.suspended.noteResult(scope)
  run.recorder.latestReturned = Math.max(run.recorder.latestReturned, seq)
  if ('output' in result) return { output: run.values.read(result.output) }
  const error = rebuildThrown(run.values.read(result.error))
  run.failures.noteReturned(scope, error)
  return { error }
}
