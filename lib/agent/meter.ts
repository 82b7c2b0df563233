import { NO_SPEND, QueuePosition, roundUsd, type Reservation, type Spend } from '../envelope.js'
import type { StepbookError } from '../errors.js'
import {
  estimateMessages,
  ModelError,
  type PricedModel,
  type Reply,
  type Slot,
  type Usage,
} from '../providers/index.js'
import type { StepHandle } from '../run/index.js'

/** The budget accounting for one attempt of a model call. */
export class Meter {
  private constructor(
    private readonly step: StepHandle,
    private readonly priced: PricedModel,
    readonly reservation: Reservation,
    /** The error for the cap that prevents a longer reply than this reservation allows, if there is one. */
    readonly limitingCap: StepbookError | undefined,
    /** This call's rate-limit slot, if the model has rate limits. */
    readonly slot: Slot | undefined,
  ) {}

  /**
   * Acquires a rate-limit slot, and reserves one round with its input and output tokens. Waits if only calls in flight
   * block the reservation. Holds neither while waiting for the other: a crash would spend the reservation, and other
   * runs need the slot.
   */
  static async reserve(step: StepHandle, priced: PricedModel, inputTokens: number, wanted: number): Promise<Meter> {
    const { budget } = step.inherited
    const { model, pricing, throttle } = priced
    const needFor = (outputTokens: number): Partial<Spend> => {
      const usd = pricing.ceiling(inputTokens, outputTokens)
      return { rounds: 1, input_tokens: inputTokens, output_tokens: outputTokens, usd: usd && roundUsd(usd) }
    }
    const position = new QueuePosition()
    try {
      for (;;) {
        const slot = throttle && (await throttle(step.signal))
        step.signal.throwIfAborted()
        const usdLeft = roundUsd(budget.remaining('usd'))
        const max = Math.min(wanted, budget.remaining('output_tokens'))
        const affordable = largestFitting(max, (tokens) => (needFor(tokens).usd ?? 0) <= usdLeft)
        const allowance = Math.max(affordable, model.minOutputTokens ?? 1)
        const need = needFor(allowance)

        const excess = budget.errorIfOverSpent(need, step.id)
        if (excess) throw excess
        const queue = budget.queueFor(need)
        if (!queue) {
          const limitingCap = budget.errorIfOverSpent(needFor(allowance + 1), step.id)
          return new Meter(step, priced, budget.reserve(need), limitingCap, slot)
        }
        slot?.release()
        if (budget.queueFor({ output_tokens: allowance, usd: need.usd })) warnAboutWait(step, allowance)
        await position.wait(queue, step.signal)
      }
    } finally {
      position.leave()
    }
  }

  get allowance(): number {
    return this.reservation.amount.output_tokens
  }

  settleReply({ usage, usd, parts, stop }: Reply): void {
    if (usage) return this.settle(usage)
    const { step, allowance, priced, reservation } = this
    const seen = stop === 'length' ? allowance : estimateMessages([{ role: 'assistant', parts }])
    step.annotate({ estimated: true })
    const message = `${priced.model.name} reports no token counts, so they are estimated.`
    step.warnOnce('usage_estimated', message, priced.model.name)
    this.settle({
      inputTokens: reservation.amount.input_tokens,
      outputTokens: Math.min(Math.max(seen, 1), allowance),
      usd,
    })
  }

  /** A rejected request is free. One that never reported its end is left to spend its whole reservation. */
  settleFailure(error: unknown): void {
    if (!(error instanceof ModelError)) return
    if (error.failure.usage) this.settle(error.failure.usage)
    else if (!error.failure.billed) this.reservation.settle(NO_SPEND)
  }

  private settle(usage: Usage): void {
    const { step, reservation, priced } = this
    priced.pricing.observe?.(usage)
    const cost = priced.pricing.cost(usage)
    const spent: Spend = {
      ...reservation.amount,
      input_tokens: usage.inputTokens,
      output_tokens: usage.outputTokens,
      usd: cost && roundUsd(cost),
    }
    reservation.settle(spent)

    const overruns = (['input_tokens', 'output_tokens', 'usd'] as const)
      .filter((measure) => (spent[measure] ?? 0) > (reservation.amount[measure] ?? Infinity))
      .map((measure) => `${spent[measure]} ${measure} where ${reservation.amount[measure]} were reserved`)
    if (overruns.length === 0) return
    step.warn('over_reservation', `${priced.model.name} reported ${overruns.join(', and ')}.`)
    step.run.checkSpend(step.id)
  }
}

function warnAboutWait(step: StepHandle, allowance: number): void {
  const message =
    `Model calls are waiting for each other: each reserves up to ${allowance} output tokens, and those in flight hold ` +
    'what is left of a cap, which a crash would spend. Give the agent a smaller maxOutputTokens, or raise the cap.'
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
