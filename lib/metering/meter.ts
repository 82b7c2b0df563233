import { capsDollars, NO_SPEND, QueuePosition, roundUsd, type Reservation, type Spend } from '../envelope.js'
import { Refusal, StepbookError } from '../errors.js'
import {
  estimateMessages,
  ModelError,
  TOKENS_PER_SEARCH,
  type Model,
  type ModelRequest,
  type PlayedReply,
  type PricedModel,
  type Slot,
  type Usage,
} from '../providers/index.js'
import { unknownPrice, type StepHandle } from '../run/index.js'

const DEFAULT_OUTPUT_TOKENS = 8192
const DEFAULT_SEARCHES = 5

/** What a meter must know of a model, which another SDK may be the one to call. */
type Metered = Omit<PricedModel, 'model'> & { model: Pick<Model, 'name' | 'minOutputTokens'> }

/** What a call would like. Its output and its searches are lowered to what the envelope has left. */
interface Need {
  inputTokens: number
  outputTokens: number
  searches?: { least: number; most?: number }
}

/** A stop must not start new spend. */
export function assertMayCallModel(step: StepHandle): void {
  if (step.inherited.inCleanUp) throw new StepbookError('not_in_clean_up', 'an onStop handler may not call a model.')
}

/** Throws a `Refusal` if `max_usd` cannot be held for this model, and passes on any warnings about its price. */
export function assertPriced({ model, pricing }: Metered, step: StepHandle): void {
  if (!pricing.known && capsDollars(step.run.settings.envelope)) throw unknownPrice(model.name)
  for (const { code, message } of pricing.warnings) step.warnOnce(code, message, model.name)
}

/** The budget accounting for one attempt of a model call. */
export class Meter {
  private constructor(
    private readonly step: StepHandle,
    private readonly priced: Metered,
    readonly reservation: Reservation,
    /** The error for the cap that prevents a longer reply than this reservation allows, if there is one. */
    readonly limitingCap: StepbookError | undefined,
    /** This call's rate-limit slot, if the model has rate limits. */
    readonly slot: Slot | undefined,
  ) {}

  /** The output cap of a call that sets none. A crash spends it in full, so it must leave enough for a resume. */
  static defaultOutputTokens({ run }: StepHandle): number {
    return Math.min(DEFAULT_OUTPUT_TOKENS, Math.max(Math.floor(run.settings.envelope.max_output_tokens / 4), 1))
  }

  /**
   * Acquires a rate-limit slot, and reserves one round with its tokens and searches. Waits if only calls in flight
   * block the reservation. Holds neither while waiting for the other: a crash would spend the reservation, and other
   * runs need the slot.
   */
  static async reserve(step: StepHandle, priced: Metered, wanted: Need): Promise<Meter> {
    const { budget } = step.inherited
    if (wanted.searches && priced.pricing.perSearch === undefined && capsDollars(step.run.settings.envelope)) {
      return step.refuse(unknownSearchPrice(priced.model.name))
    }
    const position = new QueuePosition()
    try {
      for (;;) {
        const slot = priced.throttle && (await priced.throttle(step.signal))
        if (budget.shared) await budget.shared.refresh()
        step.signal.throwIfAborted()
        const { need, longer } = affordable(step, priced, wanted)
        const excess = budget.errorIfOverSpent(need, step.id)
        if (excess) throw excess
        const queue = budget.queueFor(need)
        const limitingCap = budget.errorIfOverSpent(longer, step.id)
        const reservation = queue ? undefined : await budget.tryReserve(need, step.id)
        if (reservation) {
          if (wanted.searches && !need.tool_calls) warnOfNoSearch(step)
          return new Meter(step, priced, reservation, limitingCap, slot)
        }
        slot?.release()
        if (budget.queueFor({ output_tokens: need.output_tokens, usd: need.usd }))
          warnAboutWait(step, need.output_tokens)
        await (queue ? position.wait(queue, step.signal) : budget.shared?.waitForRoom(step.signal))
      }
    } finally {
      position.leave()
    }
  }

  /** What the request must not exceed. */
  get limits(): Pick<ModelRequest, 'maxOutputTokens' | 'maxWebSearches'> {
    return { maxOutputTokens: this.allowance, maxWebSearches: this.reservation.amount.tool_calls || undefined }
  }

  get allowance(): number {
    return this.reservation.amount.output_tokens
  }

  /** `toolCalls` are those of the reply that this step pays for, since no step of ours will run them. */
  settleReply({ usage, usd, parts, stop, turn, warnings = [] }: PlayedReply, toolCalls = 0): void {
    const { step, allowance, priced, reservation } = this
    step.annotate({ turn })
    for (const { code, message } of warnings) step.warnOnce(code, message, message)
    if (usage) return this.settle(usage, toolCalls)
    const seen = stop === 'length' ? allowance : estimateMessages([{ role: 'assistant', parts }])
    step.annotate({ estimated: true })
    const message = `${priced.model.name} reports no token counts, so they are estimated.`
    step.warnOnce('usage_estimated', message, priced.model.name)
    const { input_tokens: inputTokens, tool_calls: webSearches } = reservation.amount
    this.settle({ inputTokens, outputTokens: Math.min(Math.max(seen, 1), allowance), webSearches, usd }, toolCalls)
  }

  /** A rejected request costs only `ifRejected`. One that never reported its end is left to spend its whole reservation. */
  settleFailure(error: unknown, ifRejected = NO_SPEND): void {
    if (!(error instanceof ModelError)) return
    if (error.failure.usage) this.settle(error.failure.usage)
    else if (!error.failure.billed) this.reservation.settle(ifRejected)
  }

  private settle(usage: Usage, toolCalls = 0): void {
    const { step, reservation, priced } = this
    priced.pricing.observe?.(usage)
    const cost = priced.pricing.cost(usage)
    const spent: Spend = {
      ...reservation.amount,
      tool_calls: usage.webSearches ?? 0,
      input_tokens: usage.inputTokens,
      output_tokens: usage.outputTokens,
      usd: cost && roundUsd(cost),
    }
    reservation.settle({ ...spent, tool_calls: spent.tool_calls + toolCalls })

    const overruns = (['tool_calls', 'input_tokens', 'output_tokens', 'usd'] as const)
      .filter((measure) => (spent[measure] ?? 0) > (reservation.amount[measure] ?? Infinity))
      .map((measure) => `${spent[measure]} ${measure} where ${reservation.amount[measure]} were reserved`)
    if (overruns.length === 0) return
    step.warn('over_reservation', `${priced.model.name} reported ${overruns.join(', and ')}.`)
    step.run.checkSpend(step.id)
  }
}

/** The most that the call can have of what is unspent, and the same with one more token of output. */
function affordable(
  { inherited: { budget } }: StepHandle,
  { model, pricing }: Metered,
  wanted: Need,
): { need: Spend; longer: Spend } {
  const spendFor = (outputTokens: number, searches: number): Spend => {
    const inputTokens = wanted.inputTokens + searches * TOKENS_PER_SEARCH
    const forTokens = pricing.ceiling(inputTokens, outputTokens)
    const forSearches = searches && pricing.perSearch && pricing.perSearch * searches
    const usd = forTokens === null || forSearches === undefined ? null : roundUsd(forTokens + forSearches)
    return { rounds: 1, tool_calls: searches, input_tokens: inputTokens, output_tokens: outputTokens, usd }
  }
  const max = Math.min(wanted.outputTokens, budget.remaining('output_tokens'))
  const { least, most = DEFAULT_SEARCHES } = wanted.searches ?? { least: 0, most: 0 }
  const searches =
    most &&
    Math.max(
      least,
      largestFitting(most, (count) => !budget.errorIfOverSpent(spendFor(max, count))),
    )
  const usdLeft = roundUsd(budget.remaining('usd'))
  const fitting = largestFitting(max, (tokens) => (spendFor(tokens, searches).usd ?? 0) <= usdLeft)
  const allowance = Math.max(fitting, model.minOutputTokens ?? 1)
  return { need: spendFor(allowance, searches), longer: spendFor(allowance + 1, searches) }
}

function unknownSearchPrice(model: string): Refusal {
  const advice = `Add "web_search", in dollars a search, to its entry in the envelope's "prices".`
  return new Refusal(
    'unknown_price',
    `max_usd cannot be held, since the price of a search by ${model} is unknown. ${advice}`,
  )
}

function warnOfNoSearch(step: StepHandle): void {
  const message = `The model is not offered web search, which needs a tool call, ${TOKENS_PER_SEARCH} input tokens and their price to be left.`
  step.warnOnce('tool_withheld', message, 'no room')
}

function warnAboutWait(step: StepHandle, allowance: number): void {
  const message =
    `Model calls are waiting for each other: each reserves up to ${allowance} output tokens, and those in flight hold ` +
    'what is left of a cap, which a crash would spend. Give each a smaller maxOutputTokens or max_tokens, or raise the cap.'
  step.warnOnce('calls_held_back', message)
}

/** The largest integer up to `max` that fits, or 0 if none does. `fits` must be monotonic. */
function largestFitting(max: number, fits: (value: number) => boolean): number {
  if (fits(max)) return max
  let [low, high] = [0, max]
  while (high - low > 1) {
    const middle = Math.floor((low + high) / 2)
    if (fits(middle)) low = middle
    else high = middle
  }
  return low
}
