import { EventEmitter, once } from 'node:events'
import { StepbookError } from '../errors.js'
import type { Limits } from './schema.js'
import { addSpend, NO_SPEND, roundUsd, type Spend } from './spend.js'

/** A cap of the envelope would be passed. The runner ends the run on it, and flow code never sees it. */
export class Breach extends StepbookError {
  override name = 'Breach'

  constructor(
    reason: string,
    readonly step?: string,
    readonly figures?: Figures,
  ) {
    super('breach', reason)
  }
}

/** A breach in numbers, as the `end` record holds it. */
export interface Figures {
  cap: keyof Limits
  limit: number
  spent: number
  needed: number
}

type Measure = keyof Spend | 'steps' | 'seconds'

const NAMES: Record<Measure, string> = {
  rounds: 'round',
  tool_calls: 'tool',
  input_tokens: 'input',
  output_tokens: 'output',
  usd: 'usd',
  steps: 'step',
  seconds: 'time',
}

/** When several caps are in the way at once, the first of these is the one reported. */
const METERED = ['output_tokens', 'rounds', 'tool_calls', 'input_tokens', 'usd'] as const

/** Part of a budget, set aside for one call. */
export interface Reservation {
  readonly amount: Spend
  /** What it was settled for, once it has been. */
  readonly spent: Spend | undefined
  /** Replaces the reservation with what was really spent. Only the first settlement counts. */
  settle(spent: Spend): Spend
}

/** The account of a run under its envelope, or of one step under its `limits`. Whatever a step spends, its parents do. */
export class Budget {
  /** The run's budget first, and this one last. */
  private readonly chain: Budget[]
  private readonly reservations = new Set<Reservation>()
  private readonly events: EventEmitter

  constructor(
    private readonly caps: Limits,
    private readonly used: { spent: Spend; steps: number },
    /** For `limits`: the step that has them, and the budget that they tighten. */
    private readonly within?: { step: string; parent: Budget },
  ) {
    this.chain = [...(within?.parent.chain ?? []), this]
    this.events = within?.parent.events ?? new EventEmitter().setMaxListeners(0)
  }

  /** The spend, with each call that has not been settled counted at its whole reservation. */
  get committed(): Spend {
    let total = this.used.spent
    for (const { amount } of this.reservations) total = addSpend(total, amount)
    return total
  }

  get steps(): number {
    return this.used.steps
  }

  /** How much is unspent under the tightest cap, whatever is reserved. */
  remaining(measure: keyof Spend): number {
    const left = ({ caps, used }: Budget): number => (caps[`max_${measure}`] ?? Infinity) - (used.spent[measure] ?? 0)
    return Math.min(...this.chain.map(left))
  }

  /** The error if this much more does not fit beside what is spent: a `Breach` for the envelope, else a `limit`. */
  excessOver(need: Partial<Spend>, step?: string): StepbookError | undefined {
    return this.excessOf(need, step, (budget) => budget.used.spent)
  }

  /** The same, with what is reserved counted as spent. */
  obstacleTo(need: Partial<Spend>, step: string): StepbookError | undefined {
    return this.excessOf(need, step, (budget) => budget.committed)
  }

  /** Sets an amount aside. The caller has seen that there is no obstacle to it. */
  reserve(need: Partial<Spend>): Reservation {
    let spent: Spend | undefined
    const reservation: Reservation = {
      amount: addSpend(NO_SPEND, need),
      get spent() {
        return spent
      },
      settle: (actual) => {
        if (spent) return spent
        for (const { reservations, used } of this.chain) {
          reservations.delete(reservation)
          used.spent = addSpend(used.spent, actual)
        }
        this.events.emit('settled')
        return (spent = actual)
      },
    }
    for (const budget of this.chain) budget.reservations.add(reservation)
    return reservation
  }

  /** Resolves when any reservation in the run is settled. */
  async nextSettlement(signal: AbortSignal): Promise<void> {
    await once(this.events, 'settled', { signal })
  }

  /** Counts a step that has never started before, or gives the error if it is one too many. */
  countStep(step: string): StepbookError | undefined {
    const full = this.chain.find(({ caps, used }) => used.steps >= (caps.max_steps ?? Infinity))
    if (full) return full.excess('steps', { spent: full.used.steps, needed: 1 }, step)
    for (const { used } of this.chain) used.steps++
    return undefined
  }

  /** The error for passing one of this budget's own caps. */
  excess(measure: Measure, { spent, needed }: { spent: number; needed: number }, step?: string): StepbookError {
    const cap = `max_${measure}` as const
    const limit = this.caps[cap] ?? Infinity
    const figures = `${spent} spent${needed > 0 ? ` and ${needed} more needed` : ''}, and ${cap} is ${limit}`
    const reason = `${NAMES[measure]} cap: ${figures}${step === undefined ? '' : `, at step ${step}`}`
    if (!this.within) return new Breach(reason, step, { cap, limit, spent, needed })
    const limitsOf = this.within.step
    return Object.assign(new StepbookError('limit', `${reason}, under the limits of ${limitsOf}`), { limitsOf })
  }

  private excessOf(
    need: Partial<Spend>,
    step: string | undefined,
    usedBy: (budget: Budget) => Spend,
  ): StepbookError | undefined {
    for (const budget of this.chain) {
      const used = usedBy(budget)
      for (const measure of METERED) {
        const limit = budget.caps[`max_${measure}`]
        const [spent, needed] = [used[measure], need[measure]]
        if (limit === undefined || needed === undefined) continue
        if (spent === null || needed === null) {
          const advice = `Give the model's price in the envelope's "prices".`
          return new StepbookError('unknown_price', `max_usd cannot be held while a cost is unknown. ${advice}`)
        }
        if (roundUsd(spent + needed) > limit) return budget.excess(measure, { spent, needed }, step)
      }
    }
    return undefined
  }
}
