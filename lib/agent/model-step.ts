import { Refusal, StepbookError } from '../errors.js'
import { clip } from '../formats/phrases.js'
import { ModelError, type ModelRequest, type PlayedReply, type PricedModel, type Reply } from '../providers/index.js'
import { encode, runStep, unknownPrice, type StepContext, type StepHandle } from '../run/index.js'
import { callsIn, textOf, type ModelOutput } from './conversation.js'
import { Meter } from './meter.js'
import { NON_ANSWERS, nonAnswerOf, type NonAnswer } from './non-answers.js'
import type { AgentOptions } from './options.js'
import { repairCalls } from './repair.js'
import type { PreparedTool } from './tool.js'

const DEFAULT_RETRIES = 4
const DEFAULT_OUTPUT_TOKENS = 8192
const ABORT_GRACE_MS = 1500

/** A model call, computed just before it is sent. A replay does not need it. */
export interface CallPlan extends Pick<ModelOutput, 'notices' | 'kept'> {
  request: Pick<ModelRequest, 'system' | 'messages' | 'tools' | 'outputSchema' | 'mustAnswer'>
  /** The tools that the request describes. */
  offered: readonly PreparedTool[]
  inputTokens: number
}

/** Plans each attempt of a call, once its model and its output token limit are known. */
export type Planner = (step: StepHandle, model: PricedModel, outputTokens: number) => Promise<CallPlan>

/** The output of a model step, with that step's id. */
export type RecordedReply = ModelOutput & { step: string }

/** Calls the model as a step: reserves budget first, retries transient errors, and settles with the reported usage. */
export async function modelStep(
  name: string,
  input: object,
  options: AgentOptions,
  planner: Planner,
): Promise<RecordedReply> {
  let admitted: { priced: PricedModel; plan: CallPlan; meter: Meter } | undefined
  let id = name

  const output = await runStep({
    name,
    kind: 'model',
    input,
    onId: (stepId) => (id = stepId),
    retries: options.retries ?? DEFAULT_RETRIES,
    retryAfter: (error) =>
      error instanceof ModelError && error.failure.transient && (error.failure.retryAfterSeconds ?? 0),

    async admit(step) {
      const priced = await usableModel(step, options)
      const quarter = Math.floor(step.run.settings.envelope.max_output_tokens / 4)
      const wanted = options.maxOutputTokens ?? Math.min(DEFAULT_OUTPUT_TOKENS, Math.max(quarter, 1))
      step.annotate({ model: priced.model.name })
      const plan = await planner(step, priced, wanted)
      admitted = { priced, plan, meter: await Meter.reserve(step, priced, plan.inputTokens, wanted) }
      return admitted.meter.reservation
    },

    async body(_input, context, step): Promise<ModelOutput> {
      if (!admitted) throw new Error('a model call was not admitted')
      const { priced, plan, meter } = admitted
      const reply = await generate(priced, plan, meter, options, context, step)
      assertUsable(reply, meter, step)
      // Rejects arguments that are nested too deeply to traverse, and names their path.
      for (const { input } of callsIn(reply.parts)) encode(input, 'arguments', step.id)
      const nonAnswer = checkAnswer(reply, plan, step)
      const parts = await repairCalls(reply.parts, plan.offered, step)
      const { stop, usage } = reply
      return { model: priced.model.name, notices: plan.notices, parts, stop, usage, nonAnswer, kept: plan.kept }
    },
  })
  return { ...output, step: id }
}

/** The size of the model's context window, from the user's setting, else the price list, else the server. */
export async function contextTokensOf({ model, pricing }: PricedModel, { signal }: StepHandle): Promise<number> {
  return model.contextTokens ?? pricing.contextTokens ?? (await model.askContextTokens?.(signal)) ?? Infinity
}

async function usableModel(step: StepHandle, options: AgentOptions): Promise<PricedModel> {
  const { run } = step
  const priced = await run.models.get(options.model).catch((error: unknown) => {
    if (error instanceof Refusal) return step.refuse(error)
    throw error
  })
  const { model, pricing } = priced
  if (!pricing.known && run.settings.envelope.max_usd !== undefined) return step.refuse(unknownPrice(model.name))
  for (const { code, message } of pricing.warnings) step.warnOnce(code, message, model.name)
  return priced
}

async function generate(
  { model }: PricedModel,
  plan: CallPlan,
  meter: Meter,
  { effort, providerFields }: AgentOptions,
  { signal, attempt }: StepContext,
  step: StepHandle,
): Promise<Reply> {
  const onDelta: ModelRequest['onDelta'] = ({ type, text }) => step.run.stream({ type, text, step: step.id, attempt })
  const request = {
    ...plan.request,
    step: step.id,
    attempt,
    maxOutputTokens: meter.allowance,
    effort,
    providerFields,
    signal,
    onDelta,
  }
  try {
    meter.slot?.markSent()
    const reply: PlayedReply = await unlessAborted(model.generate(request), signal)
    step.annotate({ turn: reply.turn })
    for (const { code, message } of reply.warnings ?? []) step.warnOnce(code, message, message)
    meter.settleReply(reply)
    return reply
  } catch (error) {
    meter.settleFailure(error)
    throw error
  } finally {
    meter.slot?.release()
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
      "Raise the agent's maxOutputTokens, and if need be the envelope's max_output_tokens."
    throw Object.assign(meter.limitingCap ?? new StepbookError('truncated', message), { partial: parts })
  }
}

/**
 * Warns about a finished reply that has neither tool calls nor an answer, and returns its kind. An empty summary throws
 * instead.
 */
function checkAnswer({ parts, stop }: Reply, { request, kept }: CallPlan, step: StepHandle): NonAnswer | undefined {
  if (kept !== undefined && textOf(parts).trim() === '') {
    throw new StepbookError('empty_summary', `the model gave no summary at ${step.id}. Resume to ask it again.`)
  }
  const kind = stop === 'end' && callsIn(parts).length === 0 ? nonAnswerOf(textOf(parts), request) : undefined
  if (kind) step.warn(kind, NON_ANSWERS[kind].warning)
  return kind
}
