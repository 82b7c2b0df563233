import { randomBytes } from 'node:crypto'
import { delay } from '../timers.js'
import { Breach } from './breach.js'
import type { Envelope } from './schema.js'
import { roundUsd } from './spend.js'

const POLL_SECONDS = 0.03
/** How often a call that waits for room checks whether the runs that hold it are still alive. */
const OWNER_CHECK_MS = 1000

type Ceiling = NonNullable<Envelope['shared_budget']>

/** A reservation has been made (`reserve`), or has been spent or released, in whole or in part (`spend`). */
export interface BudgetEntry {
  type: 'reserve' | 'spend'
  name: string
  period: string
  /** The ceiling, as this run's envelope has it. */
  max_usd: number
  /** The reservation's id, and whose it is. `owner` tells apart the processes that a run has had. */
  id: string
  run: string
  step: string
  owner: string
  /** What this reservation has spent so far, and what it still holds. */
  spent_usd: number
  reserved_usd: number
  /** The same for the whole budget, so that the last line is enough to know what is left. */
  total_spent_usd: number
  total_reserved_usd: number
}

export type BudgetRecord = BudgetEntry & { seq: number; at: string }

/** The journal of a shared budget for one period, which any process may add to. */
export interface BudgetJournal {
  read(): Promise<BudgetRecord[]>
  last(): Promise<BudgetRecord | undefined>
  /** Durably adds what `next` makes of the last record, with no other in between. Returns the record, if any. */
  append(next: (last: BudgetRecord | undefined) => BudgetEntry | undefined): Promise<BudgetRecord | undefined>
}

/** Tells the shared budget what a reservation has spent in all, and what it still holds. */
export type SharedReservation = (spent: number, reserved: number) => void

/** The run that spends, and the store that it shares with the others. */
interface Spender {
  run: string
  owner: string
  now(): number
  journalOf(name: string, period: string): BudgetJournal
  ownerOf(run: string): Promise<string | undefined>
  /** The budget cannot be read or written, so the run must not spend. */
  onFault(error: unknown): Promise<never>
}

/** The name of the period that a time falls in, in UTC. */
export function periodOf(per: Ceiling['per'], time: number): string {
  return per ? new Date(time).toISOString().slice(0, per === 'day' ? 10 : 7) : 'all'
}

/** One run's side of a ceiling over many. A reservation that is never settled, as after a crash, stays in force. */
export class SharedBudget {
  /** What was last seen of the current period. `abandoned` is what dead processes have left reserved. */
  private seen = { period: '', seq: 0, spent: 0, abandoned: 0 }
  private ownersCheckedAt = -Infinity
  private writes: Promise<unknown> = Promise.resolve()
  private hasFailed = false

  constructor(
    private readonly ceiling: Ceiling,
    private readonly spender: Spender,
  ) {}

  /** How much was not spent at the last look, whatever live calls have reserved. */
  get unspent(): number {
    return roundUsd(this.ceiling.max_usd - this.seen.spent - this.seen.abandoned)
  }

  /** The breach, if these dollars can never fit. A run that needs none may go on, however much others have spent. */
  breachFor(needed: number, step?: string): Breach | undefined {
    return needed > 0 && needed > this.unspent ? this.breach(needed, step) : undefined
  }

  /** Waits until this run's charges are recorded. Returns the breach if they have taken the budget past its ceiling. */
  async breachAfterCharge(step: string): Promise<Breach | undefined> {
    await this.refresh()
    return this.unspent < 0 ? this.breach(0, step) : undefined
  }

  refresh(): Promise<void> {
    return this.inTurn(async () => {
      const period = this.period
      const { seq = 0, total_spent_usd: spent = 0 } = (await this.journalOf(period).last()) ?? {}
      this.seen = { period, seq, spent, abandoned: period === this.seen.period ? this.seen.abandoned : 0 }
    })
  }

  /** Returns nothing if there is no room just now. */
  async reserve(usd: number, step: string): Promise<SharedReservation | undefined> {
    if (usd === 0) return this.open(step)
    const base = this.newEntry(step)
    const record = await this.inTurn(() =>
      this.journalOf(base.period).append((last) => {
        const entry: BudgetEntry = {
          type: 'reserve',
          ...base,
          spent_usd: 0,
          reserved_usd: usd,
          ...totals(last, 0, usd),
        }
        return roundUsd(entry.total_spent_usd + entry.total_reserved_usd) <= base.max_usd ? entry : undefined
      }),
    )
    return record && this.open(step, base, usd)
  }

  /** Begins to count the spend of a step, which has reserved nothing unless `reserve` says so. */
  open(step: string, base = this.newEntry(step), usd = 0): SharedReservation {
    let before = { spent: 0, reserved: usd }
    return (spent, reserved) => {
      const [moreSpent, moreReserved] = [spent - before.spent, reserved - before.reserved]
      before = { spent, reserved }
      if (moreSpent === 0 && moreReserved === 0) return
      const own = { type: 'spend', ...base, spent_usd: spent, reserved_usd: reserved } as const
      void this.inTurn(() =>
        this.journalOf(base.period).append((last) => ({ ...own, ...totals(last, moreSpent, moreReserved) })),
      )
    }
  }

  /** Resolves when the budget has changed, or some of what is reserved turns out to be abandoned. */
  async waitForRoom(signal: AbortSignal): Promise<void> {
    const { period, seq, abandoned } = this.seen
    while (this.seen.period === period && this.seen.seq === seq && this.seen.abandoned === abandoned) {
      await delay(POLL_SECONDS * (0.5 + Math.random()), signal)
      await this.refresh()
      if (performance.now() - this.ownersCheckedAt >= OWNER_CHECK_MS) await this.inTurn(() => this.findAbandoned())
    }
  }

  /** Resolves once this run's changes are recorded, or have failed to be. */
  async flush(): Promise<void> {
    await this.writes
  }

  private async findAbandoned(): Promise<void> {
    this.ownersCheckedAt = performance.now()
    const journal = this.journalOf(this.seen.period)
    const open = async (): Promise<BudgetRecord[]> => {
      const latest = new Map((await journal.read()).map((record) => [record.id, record]))
      return [...latest.values()].filter(({ reserved_usd }) => reserved_usd > 0)
    }
    const gone = new Set<string>()
    for (const { run, owner } of await open()) if ((await this.spender.ownerOf(run)) !== owner) gone.add(owner)
    // An owner settles before it leaves, so only what is still open now was abandoned.
    const abandoned = gone.size > 0 ? (await open()).filter(({ owner }) => gone.has(owner)) : []
    this.seen = { ...this.seen, abandoned: abandoned.reduce((sum, each) => roundUsd(sum + each.reserved_usd), 0) }
  }

  private get period(): string {
    return periodOf(this.ceiling.per, this.spender.now())
  }

  private journalOf(period: string): BudgetJournal {
    return this.spender.journalOf(this.ceiling.name, period)
  }

  private newEntry(step: string): Pick<BudgetEntry, 'name' | 'period' | 'max_usd' | 'id' | 'run' | 'step' | 'owner'> {
    const { name, max_usd } = this.ceiling
    const { run, owner } = this.spender
    return { name, period: this.period, max_usd, id: randomBytes(8).toString('hex'), run, step, owner }
  }

  /** Keeps this run's reads and writes in order. After a fault, a total could be wrong, so nothing more is written. */
  private inTurn<Result>(work: () => Promise<Result>): Promise<Result> {
    const result = this.writes.then(() =>
      this.hasFailed ? Promise.reject(new Error('an earlier write failed')) : work(),
    )
    this.writes = result.catch(() => (this.hasFailed = true))
    return result.catch((error: unknown) => this.spender.onFault(error))
  }

  private breach(needed: number, step: string | undefined): Breach {
    const { name, max_usd: limit, per } = this.ceiling
    const spent = roundUsd(limit - this.unspent)
    const figures = `${spent} spent${per ? ` in ${this.seen.period}` : ''}${needed > 0 ? ` and ${needed} more needed` : ''}`
    const reason = `shared budget "${name}": ${figures}, and its max_usd is ${limit}${step ? `, at step ${step}` : ''}`
    return new Breach(reason, step, { cap: 'shared_budget', limit, spent, needed })
  }
}

function totals(
  last: BudgetRecord | undefined,
  moreSpent: number,
  moreReserved: number,
): Pick<BudgetEntry, 'total_spent_usd' | 'total_reserved_usd'> {
  return {
    total_spent_usd: roundUsd((last?.total_spent_usd ?? 0) + moreSpent),
    total_reserved_usd: roundUsd((last?.total_reserved_usd ?? 0) + moreReserved),
  }
}
