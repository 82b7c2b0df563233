import { addSpend, negated } from '../envelope.js'
import { messageOf } from '../errors.js'
import { isObject } from '../formats/json.js'
import { fingerprinter, type LoadedRun, type PastStep, type RunSpend, type StepEntry } from '../run/index.js'

/** The first thing in which two runs differ. `step` is null for the flow's own input or result. */
export interface Divergence {
  step: string | null
  in: 'input' | 'result' | 'presence'
  a: unknown
  b: unknown
}

/** What `diff --json` prints. */
export interface Comparison {
  runs: [string, string]
  parting: Divergence | null
  /** `difference` is `b` minus `a`. */
  spend: { a: RunSpend; b: RunSpend; difference: RunSpend }
}

/** Finds where two runs first diverge, and how their spend differs. */
export function compare(a: LoadedRun, b: LoadedRun): Comparison {
  const spend = compareSpend(a.history.spend, b.history.spend)
  return { runs: [a.header.id, b.header.id], parting: firstDivergence(a, b) ?? null, spend }
}

export function compareSpend(a: RunSpend, b: RunSpend): Comparison['spend'] {
  const seconds = Math.round((b.seconds - a.seconds) * 1000) / 1000
  return { a, b, difference: { ...addSpend(b, negated(a)), seconds } }
}

function firstDivergence(a: LoadedRun, b: LoadedRun): Divergence | undefined {
  const fingerprint = fingerprinter([a.header, a.settings, b.header, b.settings])
  for (const candidate of candidates(a, b)) if (fingerprint(candidate.a) !== fingerprint(candidate.b)) return candidate
  return undefined
}

/** All that can differ, in the order that it happened. */
function* candidates(a: LoadedRun, b: LoadedRun): Generator<Divergence> {
  yield { step: null, in: 'input', a: a.read(a.header.input), b: b.read(b.header.input) }

  const onlyInB = [...b.history.root.descendants()].filter(({ id }) => !a.history.get(id))
  const events = [
    ...[...a.history.root.descendants()].flatMap(({ id, calledAt, result }) => [
      { id, at: calledAt, isCall: true },
      { id, at: result?.seq ?? Infinity, isCall: false },
    ]),
    // The journals match up to the divergence, so a position in one is the same position in the other.
    ...onlyInB.map(({ id, calledAt }) => ({ id, at: calledAt - 0.5, isCall: true })),
  ].sort((x, y) => (x.at === y.at ? 0 : x.at - y.at))

  for (const { id, isCall } of events) {
    const [inA, inB] = [a.history.get(id), b.history.get(id)]
    if (!inA || !inB) yield { step: id, in: 'presence', a: inA && callOf(a, inA), b: inB && callOf(b, inB) }
    else if (isCall) yield { step: id, in: 'input', a: a.read(inA.input), b: b.read(inB.input) }
    else yield { step: id, in: 'result', a: outcomeOf(a, inA.result), b: outcomeOf(b, inB.result) }
  }
  const endOf = ({ status, history, read }: LoadedRun): object => ({
    status,
    output: read(history.end?.output),
    reason: history.end?.reason,
  })
  yield { step: null, in: 'result', a: endOf(a), b: endOf(b) }
}

function callOf({ read }: LoadedRun, { id, input }: PastStep): object {
  return { step: id, input: read(input) }
}

/** A result without what differs between any two runs, such as timings, signatures and the ids of calls. */
function outcomeOf({ read }: LoadedRun, result: StepEntry | undefined): unknown {
  if (!result) return 'unfinished'
  if (result.error !== undefined) return { error: messageOf(read(result.error)) }
  const output = read(result.output)
  if (result.kind === 'exec' && isObject(output)) return { output: { ...output, seconds: undefined, log: undefined } }
  if (result.kind !== 'model' || !isObject(output) || !Array.isArray(output.parts)) return { output }
  return { output: output.parts.filter(isObject).map((part) => ({ ...part, id: undefined, native: undefined })) }
}
