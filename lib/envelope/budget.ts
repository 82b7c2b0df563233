import { StepbookError } from '../errors.js'
import { Breach } from './breach.js'
import type { SharedBudget, SharedReservation } from './shared-budget.js'
import { QueuePosition, wakeFirst, type WaitQueue } from './wait-queue.js'
import type { Limits } from './schema.js'
import { addSpend, maxSpend, negated, NO_SPEND, roundUsd, type Spend } from './spend.js'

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

/** When several caps would be exceeded at once, the first in this list is reported. */
const METERED = ['output_tokens', 'rounds', 'tool_calls', 'input_tokens', 'usd'] as const

/** Part of a budget, reserved for one call. */
export interface Reservation {
  readonly amount: Spend
  /** What it was settled for, once it has been. */
  readonly spent: Spend | undefined
  /** Counts this much in all as spent before the settlement. What is left of the reservation stays reserved. */
  advance(amount: Spend): void
  /** Replaces the reservation with what was really spent. Only the first settlement counts. */
  settle(spent: Spend): Spend
}

/** Tracks the spend of a run under its envelope, or of one step under its `limits`. Spend also counts in parents. */
export class Budget {
  /** The run's budget first, and this one last. */
  private readonly chain: Budget[]
  /**
   * The sum of the open reservations. Those of unknown cost are counted separately, since null cannot be subtracted.
   */
  private readonly reserved = { known: NO_SPEND, unpriced: 0 }
  private readonly queue: WaitQueue = new Set()
  /** The ceiling that the run shares with others. Set on the run's own budget, before any other is made. */
  shared?: SharedBudget

  constructor(
    private readonly caps: Limits,
    private readonly used: { spent: Spend; steps: number },
    /** For `limits`: the step that has them, and the budget that they tighten. */
    private readonly within?: { step: string; parent: Budget },
  ) {
    this.chain = [...(within?.parent.chain ?? []), this]
    this.shared = within?.parent.shared
  }

  /** The spend, with each call that has not been settled counted at its whole reservation. */
  get committed(): Spend {
    const total = addSpend(this.used.spent, this.reserved.known)
    return this.reserved.unpriced > 0 ? { ...total, usd: null } : total
  }

  get steps(): number {
    return this.used.steps
  }

  /** How much is unspent under the tightest cap, whatever is reserved. */
  remaining(measure: keyof Spend): number {
    const left = ({ caps, used }: Budget): number => (caps[`max_${measure}`] ?? Infinity) - (used.spent[measure] ?? 0)
    const inShared = measure === 'usd' && this.shared ? Math.max(this.shared.unspent, 0) : Infinity
    return Math.min(...this.chain.map(left), inShared)
  }

  /** The error if `need` on top of the spend exceeds a cap: a `Breach` for the envelope, else a `limit` error. */
  errorIfOverSpent(need: Partial<Spend>, step?: string): StepbookError | undefined {
    return (
      this.firstOver(need, (budget) => budget.used.spent)?.error(step) ?? this.shared?.breachFor(need.usd ?? 0, step)
    )
  }

  /** Like `errorIfOverSpent`, with open reservations counted as spent. */
  errorIfOverCommitted(need: Partial<Spend>, step: string): StepbookError | undefined {
    return this.firstOver(need, (budget) => budget.committed)?.error(step)
  }

  /** The wait queue of the budget that has no room for `need`, if there is one. */
  queueFor(need: Partial<Spend>): WaitQueue | undefined {
    return this.firstOver(need, (budget) => budget.committed)?.budget.queue
  }

  /** Reserves an amount in this run alone. The caller must already have checked that it fits. */
  reserve(need: Partial<Spend>, onChange?: SharedReservation): Reservation {
    let spent: Spend | undefined
    const amount = addSpend(NO_SPEND, need)
    let counted: { spent: Spend; reserved: Spend } = { spent: NO_SPEND, reserved: NO_SPEND }
    const recount = (now: typeof counted): void => {
      for (const budget of this.chain) {
        budget.countReserved(counted.reserved, -1)
        budget.countReserved(now.reserved, 1)
        budget.used.spent = addSpend(addSpend(budget.used.spent, negated(counted.spent)), now.spent)
      }
      counted = now
    }
    const spend = (actual: Spend, reserved: Spend): void => {
      if (spent) return
      recount({ spent: actual, reserved })
      onChange?.(actual.usd ?? 0, reserved.usd ?? 0)
      for (const budget of this.chain) wakeFirst(budget.queue)
    }
    recount({ spent: NO_SPEND, reserved: amount })
    return {
      amount,
      get spent() {
        return spent
      },
      advance: (part) => spend(part, maxSpend(NO_SPEND, addSpend(amount, negated(part)))),
      settle(actual) {
        spend(actual, NO_SPEND)
        return (spent ??= actual)
      },
    }
  }

  /** `reserve`, in the shared budget too. Returns nothing if other runs' calls hold the room there. */
  async tryReserve(need: Partial<Spend>, step: string): Promise<Reservation | undefined> {
    const { shared } = this
    if (!shared) return this.reserve(need)
    let inShared: SharedReservation | undefined = undefined
    // This comes first, so that no other call of the run takes the room while the shared budget is asked.
    const reservation = this.reserve(need, (spent, reserved) => inShared?.(spent, reserved))
    try {
      inShared = await shared.reserve(need.usd ?? 0, step)
      return inShared && reservation
    } finally {
      if (!inShared) reservation.settle(NO_SPEND)
    }
  }

  /** A reservation of nothing, through which a step counts what it has spent without reserving it. */
  unreserved(step: string): Reservation {
    return this.reserve(NO_SPEND, this.shared?.open(step))
  }

  /** Reserves an amount, and waits first if only other reservations are in its way. Throws if it can never fit. */
  async reserveWhenFree(need: Partial<Spend>, step: string, signal: AbortSignal): Promise<Reservation> {
    const position = new QueuePosition()
    try {
      for (;;) {
        if (this.shared) await this.shared.refresh()
        const excess = this.errorIfOverSpent(need, step)
        if (excess) throw excess
        const queue = this.queueFor(need)
        const reservation = queue ? undefined : await this.tryReserve(need, step)
        if (reservation) return reservation
        await (queue ? position.wait(queue, signal) : this.shared?.waitForRoom(signal))
      }
    } finally {
      position.leave()
    }
  }

  /** Counts a step that has never started before, or returns the error if that exceeds `max_steps`. */
  countStep(step: string): StepbookError | undefined {
    const full = this.chain.find(({ caps, used }) => used.steps >= (caps.max_steps ?? Infinity))
    if (full) return full.excess('steps', { spent: full.used.steps, needed: 1 }, step)
    for (const { used } of this.chain) used.steps++
    return undefined
  }

  /** The error for exceeding one of this budget's own caps. */
  excess(measure: Measure, { spent, needed }: { spent: number; needed: number }, step?: string): StepbookError {
    const cap = `max_${measure}` as const
    const limit = this.caps[cap] ?? Infinity
    const figures = `${spent} spent${needed > 0 ? ` and ${needed} more needed` : ''}, and ${cap} is ${limit}`
    const reason = `${NAMES[measure]} cap: ${figures}${step === undefined ? '' : `, at step ${step}`}`
    if (!this.within) return new Breach(reason, step, { cap, limit, spent, needed })
    const limitsOf = this.within.step
    return Object.assign(new StepbookError('limit', `${reason}, under the limits of ${limitsOf}`), { limitsOf })
  }

  private countReserved(amount: Spend, sign: 1 | -1): void {
    const known = { ...amount, usd: amount.usd ?? 0 }
    this.reserved.known = addSpend(this.reserved.known, sign > 0 ? known : negated(known))
    if (amount.usd === null) this.reserved.unpriced += sign
  }

  /** The outermost budget in which this much more does not fit. */
  private firstOver(
    need: Partial<Spend>,
    usedBy: (budget: Budget) => Spend,
  ): { budget: Budget; error: (step?: string) => StepbookError } | undefined {
    for (const budget of this.chain) {
      const used = usedBy(budget)
      for (const measure of METERED) {
        const limit = budget.caps[`max_${measure}`]
        const [spent, needed] = [used[measure], need[measure]]
        if (limit === undefined || needed === undefined) continue
        if (spent === null || needed === null) {
          const advice = `Give the model's price in the envelope's "prices".`
          const message = `max_usd cannot be enforced while a cost is unknown. ${advice}`
          return { budget, error: () => new StepbookError('unknown_price', message) }
        }
        if (roundUsd(spent + needed) > limit)
          return { budget, error: (step) => budget.excess(measure, { spent, needed }, step) }
      }
    }
    return undefined
  }
}
