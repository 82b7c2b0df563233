import { messageOf, Refusal } from '../../errors.js'
import { factsOf, type Reading } from '../../inspect/index.js'
import { ROOT } from '../../run/index.js'
import type { StepView } from '../shapes.js'
import { diffOf } from './calls.js'
import { climbOf } from './climb.js'
import { conversationOf } from './conversation.js'
import { logFileOf } from './log.js'
import { Truncator } from './truncator.js'

/** One step. The empty id stands for the flow, with the run's input and its output or error. */
export function stepView(reading: Reading, id: string, whole = false): StepView {
  const { history, header, folder, records, read } = reading
  const step = id === ROOT ? history.root : history.get(id)
  if (!step) throw new Refusal('unknown_step', `run ${header.id} has no step "${id}". It may not have got that far.`)

  const scissors = new Truncator(whole)
  const [given, result] = id === ROOT ? [header.input, history.end] : [step.input, step.result]
  const input = scissors.value(() => read(given))
  const hasEarlierTries = step.attempts > (step.failed ? 1 : 0)
  const attempts = (hasEarlierTries ? records : []).flatMap((record) =>
    (record.type === 'attempt' || record.type === 'step') && record.id === id && record !== result
      ? [record.error]
      : [],
  )
  const climbs = id === ROOT ? step.children.filter(({ group }) => group) : [step]
  const view = {
    ...factsOf({ ...reading, read: (json) => json }, step),
    input,
    output: scissors.value(() => read(result?.output)),
    error: scissors.value(() => read(result?.error)),
    attempts: scissors.latest(attempts).map((error) => scissors.text(messageOf(error))),
    conversation: conversationOf(reading, step, scissors),
    diff: step.kind === 'tool' ? diffOf(step.input, scissors) : undefined,
    has_log: step.kind === 'exec' || (step.kind === 'tool' && logFileOf(folder, id) !== undefined),
    climb: climbs.map((each) => climbOf(reading, each)).findLast(Boolean),
  }
  return { ...view, is_cut: scissors.hasCut }
}
