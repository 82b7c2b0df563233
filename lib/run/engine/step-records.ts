// The three records of a step: `start`, `attempt` and `step`.
import type { Spend } from '../../envelope.js'
import { isObject } from '../../formats/json.js'
import { rulesOf, type Details, type StepEntry } from '../state/index.js'
import { encode, encodeThrown, type Encoded } from '../values/index.js'
import type { Call } from './interest.js'
import type { Run } from './run.js'
import type { Scope } from './scope.js'
import type { StepSpec } from './verb.js'

/** A step that has been called, and has its id. */
export interface Step<Input = unknown, Output = unknown> {
  run: Run
  scope: Scope
  spec: StepSpec<Input, Output>
  input: Encoded
  call: Call
}

/** How a step ended, in the form that the journal holds. */
export type Result = { output: Encoded } | { error: Encoded; causes?: string[] }

/** What the records say of a step's latest attempt. */
interface Attempt {
  number: number
  spend: Spend
  details: Details
}

/** Queues a `start` record. It is written only if the step turns out to need one. */
export function queueStart<Input, Output>(step: Step<Input, Output>, attempt: Attempt, reserved?: Spend): void {
  // Otherwise each resume of a long conversation would record the start of every timer that has ever lost a race.
  if (step.scope.past?.cutOff && rulesOf(step.spec).onlyWaits && !step.scope.isWanted) return
  step.run.recorder.starts.add(step.scope, () => ({
    type: 'start',
    ...identityOf(step),
    attempt: attempt.number,
    reserved: reserved && { ...reserved },
    once: step.spec.once ? true : undefined,
    ...attempt.details,
  }))
}

/** Records an attempt that failed or was cut short, and has left its step unfinished. */
export function recordAttempt<Input, Output>(
  { run: { recorder }, scope }: Step<Input, Output>,
  { number, spend, details }: Attempt,
  thrown: unknown,
  retry_in_seconds?: number,
): void {
  recorder.starts.writeAll()
  const error = recorder.store(encodeThrown(thrown))
  const { id } = scope
  recorder.writeFor(scope, { type: 'attempt', id, attempt: number, error, spend, retry_in_seconds, ...details })
}

/** Records a step's result, and returns the record's `seq`. */
export function recordResult<Input, Output>(
  step: Step<Input, Output>,
  { spend, details }: Attempt,
  result: Result,
  { ms, unawaited, snapshot }: { ms: number; unawaited?: string[]; snapshot?: string },
): number {
  const { run, scope, spec } = step
  const { recorder } = run
  recorder.starts.writeUpTo(scope, 'error' in result)
  const outcome =
    'output' in result
      ? { output: recorder.store(result.output) }
      : { error: recorder.store(result.error), caused_by: result.causes }
  const entry: StepEntry = { type: 'step', ...identityOf(step), ...outcome, ms, spend }
  if (spec.request) entry.input = recorder.store(wholeInput(spec, step.input))
  Object.assign(entry, details, 'output' in result && spec.onSuccess?.(), { unawaited, snapshot })
  recorder.writeFor(scope, entry)
  return recorder.latestResult
}

/** A step's input with its `request`, if it has one. That is encoded apart, so the rest stays in the record's line. */
export function wholeInput<Input, Output>(spec: StepSpec<Input, Output>, input: Encoded): Encoded {
  if (!spec.request || !isObject(input.json)) return input
  const { json: request, files } = encode(spec.request(), 'request')
  return { json: { ...input.json, request }, files }
}

function identityOf<Input, Output>({
  run: { recorder },
  scope,
  spec,
  input,
  call,
}: Step<Input, Output>): Pick<StepEntry, 'id' | 'name' | 'kind' | 'group' | 'external' | 'input' | 'after'> {
  return {
    id: scope.id,
    name: spec.name.toWellFormed(),
    kind: spec.kind,
    group: spec.group || undefined,
    external: spec.recordOf && true,
    input: recorder.store(input),
    after: call.after < recorder.latestResult ? call.after : undefined,
  }
}
