import { addSpend, maxSpend, NO_SPEND, unconfirmed, type Amount, type Reservation, type Spend } from '../../envelope.js'
import type { Run } from './run.js'
import type { Scope } from './scope.js'

/** By step: the ledger of its latest attempt. */
const open = new WeakMap<Scope, Ledger>()

/** The spend of one attempt: what it has reserved, and what its body has charged. */
export class Ledger {
  /** The sum for each measure that has been charged. */
  private readonly charged: Amount = {}
  private hasInnerReservation = false

  constructor(
    private readonly run: Run,
    /** The step's scope, not the attempt's. */
    private readonly scope: Scope,
    private readonly reservation: Reservation = scope.inherited.budget.unreserved(scope.id),
  ) {
    open.set(scope, this)
  }

  /**
   * Counts the reservations of the steps around this one as spent for now. Otherwise it could wait for the room that they
   * hold, while they wait for it.
   */
  static noteReservationIn(inner: Scope): void {
    for (let scope = inner.parent; scope; scope = scope.parent) {
      const ledger = open.get(scope)
      if (!ledger || ledger.hasInnerReservation) continue
      ledger.hasInnerReservation = true
      ledger.advance()
    }
  }

  /** Whether a step around this scope has reserved dollars or tokens, and so answers for what its requests spend. */
  static covers(inner: Scope): boolean {
    return [...inner.lineage()].some((scope) => {
      const { usd, input_tokens } = open.get(scope)?.reservation.amount ?? NO_SPEND
      return usd !== 0 || input_tokens > 0
    })
  }

  /** Counts and journals a charge. Returns the error if that has exceeded a cap. */
  charge(amount: Amount): Error | undefined {
    const { run, scope, charged } = this
    const spend = addSpend(addSpend(NO_SPEND, charged), amount)
    for (const measure of measuresIn(amount)) charged[measure] = spend[measure] ?? 0
    this.advance()
    run.recorder.starts.write(scope)
    run.recorder.writeFor(scope, { type: 'charge', id: scope.id, spend })
    this.warnOfOverrun(amount)
    return scope.inherited.budget.errorIfOverSpent(NO_SPEND, scope.id)
  }

  /** A body that was cut short may have been about to charge more, so it spends no less than it reserved. */
  settle(isCutShort: boolean): Spend {
    const { reservation, charged } = this
    const { amount } = reservation
    const isConfirmed = !isCutShort && measuresIn(charged).length > 0
    return reservation.settle(isConfirmed ? { ...amount, ...charged } : unconfirmed(maxSpend(amount, charged)))
  }

  private advance(): void {
    const { reservation, charged, hasInnerReservation } = this
    reservation.advance(maxSpend(hasInnerReservation ? reservation.amount : NO_SPEND, charged))
  }

  private warnOfOverrun(amount: Amount): void {
    for (const measure of measuresIn(amount)) {
      const [charged = 0, reserved] = [this.charged[measure], this.reservation.amount[measure]]
      if (!reserved || charged <= reserved) continue
      const { id } = this.scope
      this.run.warnOnce(
        'over_reservation',
        `Step ${id} charged ${charged} ${measure} where ${reserved} were reserved.`,
        id,
        id,
      )
    }
  }
}

/** `Ledger.charge` for code that belongs to no attempt in progress: a body that has outlived its own, or a `recover`. */
export function chargeLate(run: Run, scope: Scope, amount: Amount): Error | undefined {
  const spend = scope.inherited.budget.unreserved(scope.id).settle(addSpend(NO_SPEND, amount))
  run.recorder.starts.write(scope)
  run.recorder.writeFor(scope, { type: 'charge', id: scope.id, spend, late: true })
  return scope.inherited.budget.errorIfOverSpent(NO_SPEND, scope.id)
}

function measuresIn(amount: Amount): (keyof Amount)[] {
  return (Object.keys(amount) as (keyof Amount)[]).filter((measure) => amount[measure] !== undefined)
}
