import { isDeepStrictEqual } from 'node:util'
import { messageOf } from '../../errors.js'
import { isObject } from '../../formats/json.js'
import {
  conversationSteps,
  summarizeStep,
  openingEntries,
  requestEntries,
  stepEntries,
  stepStatus,
  type TranscriptEntry,
} from '../../inspect/index.js'
import { callsIn, type ModelOutput } from '../../metering/index.js'
import type { ToolCall } from '../../providers/index.js'
import type { LoadedRun, PastStep } from '../../run/index.js'
import type { StepView, Turn } from '../api-types.js'
import { callOf } from './calls.js'
import { resultOf } from './outcome.js'
import type { Truncator } from './truncator.js'

/** The conversation that a step holds, or the one round of it that a model step began. */
export function conversationOf(run: LoadedRun, step: PastStep, truncator: Truncator): StepView['conversation'] {
  const owner = step.kind === 'model' ? step.parent : step
  const steps = owner && conversationSteps(owner)
  if (!steps) return undefined
  const rounds = roundsOf(steps).filter(({ model }) => step === owner || step === model)
  const shown = truncator.latest(rounds)
  const opening = orErrorTurn(() => messageTurns(openingEntries(run, step), truncator))
  const turns = shown.flatMap((round) => orErrorTurn(() => turnsOf(run, round, truncator)))
  return { turns: [...opening, ...turns], left_out: rounds.length - shown.length }
}

/** A model step, and the steps that its reply led to. */
interface Round {
  number: number
  model: PastStep
  after: PastStep[]
}

function roundsOf(steps: PastStep[]): Round[] {
  const rounds: Round[] = []
  for (const step of steps) {
    if (step.kind === 'model') rounds.push({ number: rounds.length + 1, model: step, after: [] })
    else rounds.at(-1)?.after.push(step)
  }
  return rounds
}

function turnsOf(run: LoadedRun, { number, model, after }: Round, truncator: Truncator): Turn[] {
  const { status, seconds, spend } = summarizeStep(run, model)
  const reply = run.read(model.result?.output) as ModelOutput | undefined
  const entries = stepEntries(run, model).filter(({ role }) => role !== 'call')
  const isNotice = ({ role }: TranscriptEntry): boolean => role === 'runner'
  // A reply that caused a breach never reached its program.
  const is_external = (model.external && run.history.end?.step !== model.id) || undefined
  return [
    ...messageTurns([...requestEntries(run, model), ...entries.filter(isNotice)], truncator),
    { type: 'round', step: model.id, number, status, model: reply?.model, seconds, spend },
    ...messageTurns(
      entries.filter((each) => !isNotice(each)),
      truncator,
    ),
    ...after.map((step) => turnOf(run, step, truncator)),
    ...notRun(run, callsIn(reply?.parts ?? []), after).map(({ name, malformed, input }): Turn => ({
      type: 'call',
      call: callOf(name, malformed ?? input, truncator),
      is_external,
    })),
  ]
}

function turnOf(run: LoadedRun, step: PastStep, truncator: Truncator): Turn {
  const input = run.read(step.input)
  const [entry] = stepEntries(run, step)
  const result = entry && truncator.text(entry.text)
  const common = { step: step.id, status: stepStatus(run, step) }
  if (step.kind === 'ask' && isObject(input)) {
    return { type: 'question', ...common, text: truncator.text(String(input.question)), answer: result }
  }
  const call = callOf(step.name, input, truncator, step.result)
  return { type: 'call', ...common, outcome: resultOf(step)?.outcome, call, result }
}

/** The calls that have no step: they wait for permission or for their turn, the envelope rejected them, or an SDK ran them. */
function notRun({ read }: LoadedRun, calls: ToolCall[], steps: PastStep[]): ToolCall[] {
  const inputs = steps.filter(({ kind }) => kind === 'tool').map(({ input }) => read(input))
  return calls.filter(({ malformed, input }) => {
    const at = inputs.findIndex((each) => isDeepStrictEqual(each, malformed ?? input))
    if (at >= 0) inputs.splice(at, 1)
    return at < 0
  })
}

function messageTurns(entries: TranscriptEntry[], truncator: Truncator): Turn[] {
  return entries.map(({ role, text }) => ({ type: 'said', role, text: truncator.text(text) }))
}

function orErrorTurn(turns: () => Turn[]): Turn[] {
  try {
    return turns()
  } catch (error) {
    return [{ type: 'said', role: 'error', text: messageOf(error) }]
  }
}
