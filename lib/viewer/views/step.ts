import { messageOf, Refusal } from '../../errors.js'
import { summarizeStep, type LiveRun } from '../../inspect/index.js'
import { ROOT } from '../../run/index.js'
import type { StepView } from '../api-types.js'
import { diffOf } from './calls.js'
import { climbsOf } from './climb.js'
import { conversationOf } from './conversation.js'
import { logFileOf } from './log.js'
import { messagesOf } from './messages.js'
import { streamedReply } from './streamed.js'
import { Truncator } from './truncator.js'

/** One step. The empty id stands for the flow, with the run's input and its output or error. */
export function stepView(liveRun: LiveRun, id: string, whole = false): StepView {
  const { history, header, folder, records, read } = liveRun
  const step = id === ROOT ? history.root : history.get(id)
  if (!step) throw new Refusal('unknown_step', `run ${header.id} has no step "${id}". It may not have got that far.`)

  const truncator = new Truncator(whole)
  const [given, result] = id === ROOT ? [header.input, history.end] : [step.input, step.result]
  const input = truncator.value(() => read(given))
  const hasEarlierAttempts = step.attempts > (step.failed ? 1 : 0)
  const attempts = (hasEarlierAttempts ? records : []).flatMap((record) =>
    (record.type === 'attempt' || record.type === 'step') && record.id === id && record !== result
      ? [record.error]
      : [],
  )
  const climbs = climbsOf(liveRun, step, truncator)
  const summary = summarizeStep({ ...liveRun, read: (json) => json }, step)
  const view = {
    ...summary,
    input,
    output: truncator.value(() => read(result?.output)),
    error: truncator.value(() => read(result?.error)),
    attempts: truncator.latest(attempts).map((error) => truncator.text(messageOf(error))),
    conversation: conversationOf(liveRun, step, truncator),
    streamed: step.kind === 'model' && summary.status === 'running' ? streamedReply(folder, id) : undefined,
    messages: messagesOf(liveRun, step, truncator),
    diff: step.kind === 'tool' ? diffOf(step.name, step.input, truncator, step.result) : undefined,
    has_log: step.kind === 'exec' || (step.kind === 'tool' && logFileOf(folder, id) !== undefined),
    climbs,
    climb: climbs.at(-1),
  }
  return { ...view, is_cut: truncator.hasCut }
}
