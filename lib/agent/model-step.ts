import type { Limits } from '../envelope.js'
import { Refusal, StepbookError } from '../errors.js'
import { clip } from '../formats/phrases.js'
import {
  assertPriced,
  callsIn,
  isOffered,
  Meter,
  ReplyStream,
  textOf,
  WEB_SEARCH,
  type ModelOutput,
} from '../metering/index.js'
import type { ModelRequest, PricedModel, Reply } from '../providers/index.js'
import { encode, runStep, type StepContext, type StepHandle } from '../run/index.js'
import { ModelOrder } from './model-order.js'
import type { CallOptions } from './options.js'
import { repairCalls } from './repair.js'
import type { PreparedTool } from './tool.js'

const DEFAULT_RETRIES = 4
const ABORT_GRACE_MS = 1500

/** What one attempt sends, computed just before it is sent. A replay does not need it. */
export interface CallPlan<Extra> {
  request: Pick<ModelRequest, 'system' | 'messages' | 'tools' | 'outputSchema' | 'mustAnswer' | 'toolChoice'>
  /** The tools that the request describes. */
  offered: readonly PreparedTool[]
  inputTokens: number
  /** Returns the caller's own fields for the step's output, or throws to fail the step. */
  finish(reply: Reply): Extra | Promise<Extra>
}

/** Plans each attempt of a call, once its model and its output token limit are known. */
export type Planner<Extra> = (
  step: StepHandle,
  model: PricedModel,
  outputTokens: number,
) => CallPlan<Extra> | Promise<CallPlan<Extra>>

/** A model call, as `generate` and `agent` describe it. */
interface ModelCall<Extra> {
  name: string
  input: object
  /** What the step's input adds once it has ended. */
  request?: () => unknown
  limits?: Limits
  options: CallOptions
  plan: Planner<Extra>
}

/**
 * Calls the model as a step: reserves budget first, falls back and retries after errors, and settles with the reported
 * usage. `present` receives the step's output and its id.
 */
export function modelStep<Extra extends object, Result>(
  { name, input, request, limits, options, plan: planner }: ModelCall<Extra>,
  present: (output: ModelOutput & Extra, step: string) => Result,
): Promise<Result> {
  const order = new ModelOrder()
  let admitted: { priced: PricedModel; plan: CallPlan<Extra>; meter: Meter } | undefined
  let id = name

  return runStep(
    {
      name,
      kind: 'model',
      input,
      request,
      limits,
      onId: (stepId) => (id = stepId),
      retries: options.retries ?? DEFAULT_RETRIES,
      retryAfter: (error) => order.retryAfter(error),
      fallBack: (error) => order.fallBack(error),

      async admit(step) {
        const priced = order.next(await modelsOf(options, step), step)
        const outputTokens = options.maxOutputTokens ?? Meter.defaultOutputTokens(step)
        step.annotate({ model: priced.model.name })
        const plan = await planner(step, priced, outputTokens)
        const need = { inputTokens: plan.inputTokens, outputTokens, searches: searchesOf(options, step) }
        admitted = { priced, plan, meter: await Meter.reserve(step, priced, need) }
        return admitted.meter.reservation
      },

      async body(_input, context, step): Promise<ModelOutput & Extra> {
        if (!admitted) throw new Error('a model call was not admitted')
        const { priced, plan, meter } = admitted
        const reply = await send(priced, plan.request, meter, options, context, step)
        assertUsable(reply, meter, step)
        // Rejects arguments that are nested too deeply to traverse, and names their path.
        for (const { input } of callsIn(reply.parts)) encode(input, 'arguments', step.id)
        const extra = await plan.finish(reply)
        const parts = await repairCalls(reply.parts, plan.offered, step)
        warnIfChoiceIgnored(plan.request, { ...reply, parts }, step)
        return { model: priced.model.name, parts, stop: reply.stop, usage: reply.usage, ...extra }
      },
    },
    (output) => present(output, id),
  )
}

/** The size of the model's context window, from the user's setting, else the price list, else the server. */
export async function contextTokensOf({ model, pricing }: PricedModel, { signal }: StepHandle): Promise<number> {
  return model.contextTokens ?? pricing.contextTokens ?? (await model.askContextTokens?.(signal)) ?? Infinity
}

/** A fallback that cannot be used is refused now, and not in the outage that it is meant for. */
async function modelsOf({ model }: CallOptions, step: StepHandle): Promise<PricedModel[]> {
  try {
    const models = await step.run.models.all(model)
    for (const priced of models) assertPriced(priced, step)
    return models
  } catch (error) {
    if (error instanceof Refusal) return step.refuse(error)
    throw error
  }
}

function searchesOf({ webSearch }: CallOptions, step: StepHandle): { least: number; most?: number } | undefined {
  if (!webSearch || !isOffered(WEB_SEARCH, step)) return undefined
  return { least: 0, most: webSearch === true ? undefined : webSearch.maxUses }
}

async function send(
  { model }: PricedModel,
  planned: CallPlan<unknown>['request'],
  meter: Meter,
  { effort, temperature, providerFields }: CallOptions,
  { signal, attempt }: StepContext,
  step: StepHandle,
): Promise<Reply> {
  const stream = new ReplyStream(step, attempt)
  const request = {
    ...planned,
    ...meter.limits,
    step: step.id,
    attempt,
    effort,
    temperature,
    providerFields,
    signal,
    onDelta: stream.onDelta,
  }
  try {
    meter.slot?.markSent()
    const reply = await unlessAborted(model.generate(request), signal)
    meter.settleReply(reply)
    return reply
  } catch (error) {
    meter.settleFailure(error)
    throw error
  } finally {
    meter.slot?.release()
    stream.close()
  }
}

/** Other calls may be waiting for this one's reservation, so a model that ignores its signal is not waited for. */
function unlessAborted(reply: Promise<Reply>, signal: AbortSignal): Promise<Reply> {
  return new Promise((resolve, reject) => {
    Promise.resolve(reply).then(resolve, reject)
    signal.addEventListener('abort', () => setTimeout(reject, ABORT_GRACE_MS, signal.reason).unref(), { once: true })
  })
}

/** Throws if the model refused or its answer was truncated. The partial reply is kept on the error. */
function assertUsable({ parts, stop, usage }: Reply, meter: Meter, step: StepHandle): void {
  if (stop === 'refusal') {
    const quoted = textOf(parts) && `: "${clip(textOf(parts), 300)}"`
    const message = `the model refused at ${step.id}${quoted}. Change the prompt, or resume with another --model.`
    throw Object.assign(new StepbookError('refusal', message), { partial: parts })
  }
  if (callsIn(parts).length > 0) return
  if (stop === 'length') {
    if (usage && usage.outputTokens < meter.allowance / 2) {
      const message =
        `the answer at ${step.id} was cut off at ${usage.outputTokens} of ${meter.allowance} output tokens, after ` +
        `${usage.inputTokens} of input. The model's context window is full, or its server has a lower cap of its own.`
      throw Object.assign(new StepbookError('truncated', message), { partial: parts })
    }
    const message =
      `the answer at ${step.id} was cut off at ${meter.allowance} output tokens, which reasoning also spends. ` +
      "Raise maxOutputTokens, and if need be the envelope's max_output_tokens."
    throw Object.assign(meter.limitingCap ?? new StepbookError('truncated', message), { partial: parts })
  }
}

/** Ollama, for one, drops `tool_choice` without a word. */
function warnIfChoiceIgnored(
  { toolChoice = 'auto' }: CallPlan<unknown>['request'],
  { parts, stop }: Reply,
  step: StepHandle,
): void {
  const names = callsIn(parts).map(({ name }) => name)
  if (toolChoice === 'auto' || stop !== 'end') return
  if (
    typeof toolChoice === 'object' ? names.includes(toolChoice.tool) : names.length > 0 === (toolChoice === 'required')
  )
    return
  step.warn(
    'tool_choice_ignored',
    `The reply at ${step.id} does not follow the toolChoice ${JSON.stringify(toolChoice)}.`,
  )
}
