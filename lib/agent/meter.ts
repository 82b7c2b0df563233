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

/** One try of a model call, as the envelope accounts for it. */
export class Meter {
  private constructor(
    private readonly step: StepHandle,
    private readonly priced: PricedModel,
    readonly reservation: Reservation,
    /** The cap that allows no longer reply than this one may have, if any does. */
    readonly tightCap: StepbookError | undefined,
    /** Its turn at the model, if that has limits on its requests. */
    readonly slot: Slot | undefined,
  ) {}

  /**
   * Takes a slot of the model, and reserves a round, its input and its output. Waits if only other calls are in the way.
   * It holds neither while it waits for the other: a crash would spend the reservation, and other runs need the slot.
   */
  static async reserve(step: StepHandle, priced: PricedModel, inputTokens: number, wanted: number): Promise<Meter> {
    const { budget } = step.inherited
    const { model, pricing, throttle } = priced
    const needFor = (outputTokens: number): Partial<Spend> => {
      const usd = pricing.ceiling(inputTokens, outputTokens)
      return { rounds: 1, input_tokens: inputTokens, output_tokens: outputTokens, usd: usd && roundUsd(usd) }
    }
    const place = new QueuePosition()
    try {
      for (;;) {
        const slot = throttle && (await throttle(step.signal))
        step.signal.throwIfAborted()
        const usdLeft = roundUsd(budget.remaining('usd'))
        const most = Math.min(wanted, budget.remaining('output_tokens'))
        const affordable = largest(most, (tokens) => (needFor(tokens).usd ?? 0) <= usdLeft)
        const allowance = Math.max(affordable, model.minOutputTokens ?? 1)
        const need = needFor(allowance)

        const excess = budget.errorIfOverSpent(need, step.id)
        if (excess) throw excess
        const line = budget.queueFor(need)
        if (!line) {
          const tightCap = budget.errorIfOverSpent(needFor(allowance + 1), step.id)
          return new Meter(step, priced, budget.reserve(need), tightCap, slot)
        }
        slot?.release()
        if (budget.queueFor({ output_tokens: allowance, usd: need.usd })) warnOfWait(step, allowance)
        await place.wait(line, step.signal)
      }
    } finally {
      place.leave()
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

  /** A request that was rejected is free. One whose end never arrived is left to spend its whole reservation. */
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

function warnOfWait(step: StepHandle, allowance: number): void {
  const message =
    `Model calls are waiting for each other: each reserves up to ${allowance} output tokens, and those in flight hold ` +
    'what is left of a cap, which a crash would spend. Give the agent a smaller maxOutputTokens, or raise the cap.'
  step.warnOnce('calls_held_back', message)
}

/** The largest whole number up to `most` that fits, given that all below a fitting one do. 0 if none does. */
function largest(most: number, fits: (value: number) => boolean): number {
  if (fits(most)) return most
  let [low, high] = [0, most]
  while (high - low > 1) {
    const middle = Math.floor((low + high) / 2)
    if (fits(middle)) low = middle
    else high = middle
  }
  return low
}
