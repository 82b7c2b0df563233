import { isDeepStrictEqual } from 'node:util'
import { callsIn, type Exchange } from '../../agent/index.js'
import { messageOf } from '../../errors.js'
import { isObject } from '../../formats/json.js'
import { childrenOf, factsOf, openingOf, saidIn, stepStatus, type Utterance } from '../../inspect/index.js'
import type { ToolCall } from '../../providers/index.js'
import type { LoadedRun, PastStep } from '../../run/index.js'
import type { StepView, Turn } from '../shapes.js'
import { callOf } from './calls.js'
import type { Truncator } from './truncator.js'

/** An agent's conversation, or the one round of it that a model step began. */
export function conversationOf(recording: LoadedRun, step: PastStep, scissors: Truncator): StepView['conversation'] {
  const agent = step.kind === 'model' ? step.parent : step
  if (agent?.kind !== 'agent') return undefined
  const rounds = roundsOf(agent).filter(({ model }) => step === agent || step === model)
  const shown = scissors.latest(rounds)
  const opening = orFault(() => (step === agent ? said(openingOf(recording, agent), scissors) : []))
  const turns = shown.flatMap((round) => orFault(() => turnsOf(recording, round, scissors)))
  return { turns: [...opening, ...turns], left_out: rounds.length - shown.length }
}

/** A model step, and the steps that its reply led to. */
interface Round {
  number: number
  model: PastStep
  after: PastStep[]
}

function roundsOf(agent: PastStep): Round[] {
  const rounds: Round[] = []
  for (const step of childrenOf(agent)) {
    if (step.kind === 'model') rounds.push({ number: rounds.length + 1, model: step, after: [] })
    else rounds.at(-1)?.after.push(step)
  }
  return rounds
}

function turnsOf(recording: LoadedRun, { number, model, after }: Round, scissors: Truncator): Turn[] {
  const { status, seconds, spend } = factsOf(recording, model)
  const reply = recording.read(model.result?.output) as Exchange | undefined
  const words = saidIn(recording, model).filter(({ role }) => role !== 'call')
  const isNotice = ({ role }: Utterance): boolean => role === 'runner'
  return [
    ...said(words.filter(isNotice), scissors),
    { type: 'round', step: model.id, number, status, model: reply?.model, seconds, spend },
    ...said(
      words.filter((each) => !isNotice(each)),
      scissors,
    ),
    ...after.map((step) => turnOf(recording, step, scissors)),
    ...notRun(recording, callsIn(reply?.parts ?? []), after).map(({ name, malformed, input }): Turn => ({
      type: 'call',
      call: callOf(name, malformed ?? input, scissors),
    })),
  ]
}

function turnOf(recording: LoadedRun, step: PastStep, scissors: Truncator): Turn {
  const input = recording.read(step.input)
  const [outcome] = saidIn(recording, step)
  const result = outcome && scissors.text(outcome.text)
  const common = { step: step.id, status: stepStatus(recording, step) }
  if (step.kind === 'ask' && isObject(input)) {
    return { type: 'question', ...common, text: scissors.text(String(input.question)), answer: result }
  }
  return { type: 'call', ...common, call: callOf(step.name, input, scissors), result }
}

/** The calls that have no step: they wait for leave or for their turn, or the envelope ruled them out. */
function notRun({ read }: LoadedRun, calls: ToolCall[], steps: PastStep[]): ToolCall[] {
  const inputs = steps.filter(({ kind }) => kind === 'tool').map(({ input }) => read(input))
  return calls.filter(({ malformed, input }) => {
    const at = inputs.findIndex((each) => isDeepStrictEqual(each, malformed ?? input))
    if (at >= 0) inputs.splice(at, 1)
    return at < 0
  })
}

function said(utterances: Utterance[], scissors: Truncator): Turn[] {
  return utterances.map(({ role, text }) => ({ type: 'said', role, text: scissors.text(text) }))
}

function orFault(turns: () => Turn[]): Turn[] {
  try {
    return turns()
  } catch (error) {
    return [{ type: 'said', role: 'error', text: messageOf(error) }]
  }
}
