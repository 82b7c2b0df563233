import { z } from 'zod'
import { messageOf } from '../errors.js'
import { RequestLog } from '../metering/index.js'
import { checkOptions, currentStep, runStep, titleOf, type RunView } from '../run/index.js'
import { runCalls } from './calls.js'
import type { PendingCall } from './generate.js'
import { callSchema, toolMessage, type ResultsMessage } from './messages.js'
import { toolsSchema, type Tools } from './options.js'
import { recordedOutcome, resultOf, type ToolOutcome } from './results.js'
import { prepareTools } from './setup.js'

const argumentsSchema = z.object({
  calls: z.array(callSchema, 'it must be the calls that generate() returned'),
  tools: toolsSchema,
})

/** A tool's own step holds its output. An error's text is repeated, since a step that `limits` rejected has no record. */
type RecordedOutcome = { step: string; error?: string }

/**
 * Runs the tool calls of one reply, each as a step, and returns the message of their results. They are checked together
 * against the envelope first. A call that fails, is invalid or is denied gets an error result for the model to read.
 */
export function runTools(name: string, calls: readonly PendingCall[], tools: Tools): Promise<ResultsMessage> {
  const title = titleOf('runTools', name)
  checkOptions(argumentsSchema, { calls, tools }, title)
  const prepared = prepareTools(tools)
  const { run } = currentStep()
  const given = calls.map((call) => ({ ...call }))
  const digest = run.fingerprint(given.map(({ input, malformed }) => malformed ?? input)).slice(0, 16)
  let outcomes: ToolOutcome[] | undefined

  return runStep(
    {
      name,
      kind: 'tools',
      group: true,
      input: { calls: given.map((call) => call.name), digest },
      async body(_input, _context, { past }): Promise<RecordedOutcome[]> {
        const isCutOff = given.some(({ cutOff }) => cutOff)
        outcomes = await runCalls(given, prepared, { isCutOff, isExcused: Boolean(past?.unnamedRefused) })
        return outcomes.map((each) => ({ step: each.step, error: 'error' in each ? messageOf(each.error) : undefined }))
      },
    },
    (recorded) => messageFor(given, outcomes ?? recorded.map((each) => outcomeOf(each, run)), run),
  )
}

function outcomeOf({ step, error }: RecordedOutcome, run: RunView): ToolOutcome {
  return error === undefined ? recordedOutcome(run, step) : { step, error }
}

function messageFor(calls: PendingCall[], outcomes: ToolOutcome[], run: RunView): ResultsMessage {
  const results = outcomes.map((outcome, at) => {
    const message = toolMessage(resultOf(calls[at], outcome))
    run.shared(RequestLog).noteResult(message, outcome.step)
    const { role, ...result } = message
    return result
  })
  return { role: 'tools', results }
}
