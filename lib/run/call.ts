import { setImmediate as nextTurn } from 'node:timers/promises'
import { inspect } from 'node:util'
import { Budget, NO_SPEND } from '../envelope.js'
import { Refusal, StepbookError } from '../errors.js'
import { clip, shellWord } from '../formats/phrases.js'
import { encode, type Encoded } from './encode.js'
import { Execution, type Stored } from './execution.js'
import type { PastStep } from './history.js'
import { baseId } from './ids.js'
import type { StepSpec } from './options.js'
import { currentScope, Scope, type Surroundings } from './scope.js'
import { isBinding, type Place } from './siblings.js'
import { rebuildThrown } from './thrown.js'
import { never } from './timers.js'

type Outcome = { output: unknown } | { error: unknown }

/** The one primitive: gives a step's recorded result, or runs the step and records it first. */
export function runStep<Input, Output>(spec: StepSpec<Input, Output>, place?: Place): Promise<Output> {
  const result = perform(currentScope(), spec, place)
  // The flow may attach its handler after other steps have ended, which Node would take for an unhandled rejection.
  result.catch(() => undefined)
  return result
}

async function perform<Input, Output>(parent: Scope, spec: StepSpec<Input, Output>, place?: Place): Promise<Output> {
  if (typeof spec.name !== 'string') {
    throw new StepbookError('bad_option', `a step's name must be a string, not ${inspect(spec.name)}.`)
  }
  if (spec.once && (typeof spec.retries === 'object' ? spec.retries.count : spec.retries)) {
    throw new StepbookError('bad_option', `step ${spec.name}: a once step takes no retries. Drop one of the two.`)
  }
  if (parent.cancelled) return never()

  const input = encode(spec.input, 'input', baseId(parent.id, spec.name))
  // Whatever goes wrong in there is the runner's own trouble, such as a damaged file, and not for the flow to catch.
  const outcome = await settle(parent, spec, input, place).catch((fault: unknown) => parent.refuse(fault))
  if ('error' in outcome) throw outcome.error
  return outcome.output as Output
}

async function settle<Input, Output>(
  parent: Scope,
  spec: StepSpec<Input, Output>,
  input: Encoded,
  place: Place | undefined,
): Promise<Outcome> {
  const { run } = parent
  const { id, past } =
    place ??
    parent.siblingsNamed(spec.name).match(input, spec.childrenHoldInput) ??
    (await unmatched(parent, spec.name, input))
  const scope = new Scope(run, id, surroundings(parent, spec, { id, past }), parent, past)
  spec.onPlaced?.(id)
  if (past) run.replay.noteCall(past)

  let stored: Stored
  if (past?.result) {
    const { output = null, error } = past.result
    stored = error === undefined ? { output: { json: output } } : { error: { json: error } }
    await run.replay.turnOf(past)
  } else {
    stored = await new Execution(scope, spec, input).result()
    // One result a turn, as on a replay, so that what each one sets off is done before the next is seen.
    await nextTurn()
  }

  if (parent.cancelled) return scope.halt()
  scope.close()
  if ('output' in stored) return { output: run.values.read(stored.output) }
  const error = rebuildThrown(run.values.read(stored.error))
  parent.unseenFailures?.delete(id)
  run.failures.trace(error, id)
  return { error }
}

/** Places a call whose input no record has, once it is clear that the records' own callers are not coming. */
async function unmatched(parent: Scope, name: string, input: Encoded): Promise<Place> {
  await parent.run.replay.stalled()
  const place = parent.siblingsNamed(name).takeUnmatched()
  if (place.past && isBinding(place.past) && !place.past.kept) throw contradiction(parent, place.past, input)
  return place
}

function contradiction({ run }: Scope, past: PastStep, input: Encoded): Refusal {
  const [recorded, asked] = sideBySide(JSON.stringify(past.input), JSON.stringify(input.json))
  return new Refusal(
    'changed_step',
    [
      `step ${past.id} of run ${run.id} was recorded with another input than the flow gives it now.`,
      `  recorded: ${recorded}`,
      `  now:      ${asked}`,
      `Undo the change, or accept the recorded result by resuming with --keep ${shellWord(past.id)}, or start a new run.`,
      'If the input holds the time or a random value, compute that in a step of its own.',
    ].join('\n'),
  )
}

/** Two long texts, cut to the place where they begin to differ. */
function sideBySide(a: string, b: string): string[] {
  let same = 0
  while (same < a.length && a[same] === b[same]) same++
  const from = same > 600 ? same - 200 : 0
  return [a, b].map((text) => clip(from > 0 ? `…${text.slice(from)}` : text, 1000))
}

function surroundings<Input, Output>(parent: Scope, spec: StepSpec<Input, Output>, { id, past }: Place): Surroundings {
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
