import type { z } from 'zod'
import { StepbookError } from '../errors.js'
import type { Schema as AnySchema } from '../formats/schemas.js'
import { assertMayCallModel, callsIn, isOffered, RequestLog, textOf } from '../metering/index.js'
import type { JsonSchema, ModelMessage, Reply, ToolCall, Usage } from '../providers/index.js'
import { checkOptions, currentStep, titleOf, type StepHandle } from '../run/index.js'
import { readAnswer } from './answer.js'
import { pairingFault, toModelMessages, type Message } from './messages.js'
import { modelStep, type CallPlan } from './model-step.js'
import { NON_ANSWERS, nonAnswerOf } from './non-answers.js'
import { generateOptionsSchema, type GenerateOptions } from './options.js'
import { choiceAmong, setUp } from './setup.js'

/** A tool call for `runTools`. `cutOff` says that the output cap ended its reply, so that it must not run. */
export type PendingCall = ToolCall & { cutOff?: true }

/** What `generate()` returns. */
export interface Generated<Output = undefined> {
  /** The reply's text, without its reasoning. */
  text: string
  calls: PendingCall[]
  /** The whole reply, to add to the messages. */
  message: Extract<ModelMessage, { role: 'assistant' }>
  /** The answer as the `output` schema has parsed it, unless the reply calls tools. */
  output?: Output
  /** Absent if the provider reported none. */
  usage?: Usage
  /** `length` comes only with calls, since a truncated answer is an error. `pause` asks to be called again. */
  stop: Reply['stop']
}

/**
 * Makes one model call as a step, for a loop that keeps its own messages. It is reserved, retried and replayed like an
 * agent's, and its record holds only the messages that are new.
 */
export function generate<Schema extends z.core.$ZodType>(
  name: string,
  options: GenerateOptions & { output: Schema },
): Promise<Generated<z.output<Schema>>>
export function generate<Output>(
  name: string,
  options: GenerateOptions & { output: AnySchema<Output> },
): Promise<Generated<Output>>
export function generate(name: string, options: GenerateOptions & { output: JsonSchema }): Promise<Generated<unknown>>
export function generate(name: string, options: GenerateOptions & { output?: undefined }): Promise<Generated>
export function generate(name: string, options: GenerateOptions): Promise<Generated<unknown>> {
  const title = titleOf('generate', name)
  checkOptions(generateOptionsSchema, options, title)
  const caller = currentStep()
  assertMayCallModel(caller)
  const { tools, output, digest } = setUp(options, title)
  const messages = messagesOf(options, title)
  const offered = tools.filter(({ spec }) => isOffered(spec.name, caller))
  const { system } = options
  const request = {
    system,
    messages,
    tools: offered.map(({ spec }) => spec),
    outputSchema: output?.json,
    toolChoice: choiceAmong(offered, options.toolChoice),
  }
  const logged = caller.run.shared(RequestLog).open(request)
  const input = { messages: messages.length, digest: caller.run.fingerprint([system, messages, digest]).slice(0, 16) }

  return modelStep(
    {
      name,
      input,
      request: () => logged.toRecord(),
      limits: options.limits,
      options: { ...options },
      plan: (step, { model }) => ({
        request,
        offered,
        inputTokens: logged.inputTokens(model.name),
        finish: (reply) => checkAnswer(reply, request, output?.validator, step),
      }),
    },
    (recorded, id) => {
      logged.commit(id, recorded)
      const { model, parts, stop, usage } = recorded
      const calls = callsIn(parts).map((call) => (stop === 'length' ? { ...call, cutOff: true as const } : call))
      const message = { role: 'assistant' as const, parts, model }
      return {
        text: textOf(parts),
        calls,
        message,
        ...('output' in recorded && { output: recorded.output }),
        usage,
        stop,
      }
    },
  )
}

function messagesOf({ messages, prompt }: GenerateOptions, title: string): ModelMessage[] {
  if ((messages === undefined) === (prompt === undefined)) {
    throw new StepbookError('bad_option', `${title} takes messages or a prompt. Give exactly one of them.`)
  }
  const given: readonly Message[] =
    typeof prompt === 'string' ? [{ role: 'user', content: prompt }] : (prompt ?? messages ?? [])
  const converted = toModelMessages(given)
  const fault = pairingFault(converted)
  if (fault === undefined) return converted
  throw new StepbookError(
    'bad_option',
    `${title}: ${fault}. Keep or drop a reply together with the results of its calls.`,
  )
}

/** An invalid answer fails the step, so that a resume asks again. */
async function checkAnswer(
  { parts, stop }: Reply,
  request: CallPlan<unknown>['request'],
  schema: z.core.$ZodType | undefined,
  step: StepHandle,
): Promise<{ output?: unknown }> {
  if (callsIn(parts).length > 0) return {}
  if (stop === 'pause') {
    step.warn(
      'reply_paused',
      `The model paused at ${step.id}, and has not answered yet. Add its message, and call it again.`,
    )
    return {}
  }
  const nonAnswer = nonAnswerOf(textOf(parts), request)
  if (nonAnswer) step.warn(nonAnswer, NON_ANSWERS[nonAnswer].warning)
  if (!schema) return {}
  const answer = await readAnswer(textOf(parts), schema)
  if ('value' in answer) return { output: answer.value }
  throw Object.assign(new StepbookError('bad_output', `the answer at ${step.id} ${answer.fault}`), { partial: parts })
}
