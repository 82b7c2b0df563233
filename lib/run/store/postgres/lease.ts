import { randomBytes } from 'node:crypto'
import { Refusal, StepbookError } from '../../../errors.js'
import { lockLost } from '../lock.js'
import { identityOf, isAlive, type ProcessIdentity } from '../process-identity.js'
import type { Database } from './database.js'

const RENEWALS_A_LEASE = 4

/** What a run's row said when its lease was taken. */
export interface Taken {
  seq: number
  was_abandoned: boolean
  machine: string | null
  changes: string
}

/** A repeat finds its own token. `$5` is that of an owner which is known to be dead. */
const TAKE = `
  with before as (select owner from stepbook.runs where id = $1 for update)
  update stepbook.runs set owner = $2, holder = $3, lease_until = now() + $4 * interval '1 ms'
  from before
  where id = $1 and (not stepbook.is_held(runs) or runs.owner in ($2, $5))
  returning seq, coalesce(before.owner <> $2, false) as was_abandoned, machine, changes`

const CREATE = `
  insert into stepbook.runs (id, owner, holder, lease_until) values ($1, $2, $3, now() + $4 * interval '1 ms')
  on conflict do nothing
  returning seq, false as was_abandoned, machine, changes`

const RENEW = `
  update stepbook.runs set lease_until = now() + $3 * interval '1 ms' where id = $1 and owner = $2 returning changes`

const RELEASE = `
  update stepbook.runs set owner = null, lease_until = null, changes = changes + 1,
    due_at = case $3 when 'now' then now() when 'never' then null else due_at end
  where id = $1 and owner = $2
  returning case when $3 = 'now' then stepbook.wake(runs) end`

let thisProcess: ProcessIdentity | undefined

/**
 * The sole right to write a run, for as long as it is renewed, by the database's clock. Its token is the fence: every
 * commit checks it in the same statement. So once another owner has taken over, this one can commit nothing.
 */
export class Lease {
  readonly token = randomBytes(8).toString('hex')
  /** Called after each renewal with a count that moves when something comes to the inbox. */
  onRenewed?: (changes: string) => void
  onLost?: (error: StepbookError) => void
  /** Called when it is about to run out, and the database has not answered. */
  onInDoubt?: (error: StepbookError) => void
  /** By this process's clock, when the latest statement that renewed it was sent. */
  private renewedAt = 0
  private isLost = false
  private timer?: NodeJS.Timeout

  constructor(
    private readonly database: Database,
    readonly run: string,
  ) {}

  /** Returns nothing if there is no such run. With `isNew`, it makes the run's row. */
  async take(isNew: boolean): Promise<Taken | undefined> {
    const { database, run, token } = this
    const { leaseMs } = database.address
    const values = [run, token, { ...(thisProcess ??= identityOf(process.pid)), lease_ms: leaseMs }, leaseMs]
    this.renewedAt = performance.now()
    let [taken] = isNew ? await database.query<Taken>(CREATE, values) : []
    for (let dead = ''; !taken;) {
      ;[taken] = await database.query<Taken>(TAKE, [...values, dead])
      if (taken) break
      const sql = 'select owner, holder from stepbook.runs where id = $1'
      const [rival] = await database.query<{ owner: string | null; holder: ProcessIdentity }>(sql, [run])
      if (!rival) return undefined
      if (rival.owner !== null && isAlive(rival.holder) !== false) throw this.heldBy(rival.holder)
      dead = rival.owner ?? ''
    }
    this.timer = setTimeout(() => void this.heartbeat(), leaseMs / RENEWALS_A_LEASE).unref()
    return taken
  }

  assertHeld(): void {
    if (this.isLost) throw lockLost(this.run)
  }

  /** Notes that a commit which was sent at that time has renewed it. */
  noteRenewed(sentAt: number, changes: string): void {
    this.renewedAt = Math.max(this.renewedAt, sentAt)
    this.onRenewed?.(changes)
  }

  /** Throws unless it is still held. That takes a query only if this process may have been paused or cut off. */
  async confirm(): Promise<void> {
    while (!this.isLost && performance.now() - this.renewedAt > this.database.address.leaseMs * 0.75) await this.renew()
    this.assertHeld()
  }

  lose(): StepbookError {
    this.isLost = true
    return lockLost(this.run)
  }

  /** `visit` is when a worker should next look at the run. If the database is away, the lease runs out by itself. */
  async release(visit: 'now' | 'never' | 'as before'): Promise<void> {
    if (!this.timer) return
    clearTimeout(this.timer)
    this.timer = undefined
    await this.database.query(RELEASE, [this.run, this.token, visit]).catch(() => undefined)
  }

  private async renew(): Promise<void> {
    const { database, run, token } = this
    const sentAt = performance.now()
    const [row] = await database.queryPatiently<{ changes: string }>(RENEW, [run, token, database.address.leaseMs])
    if (!row) return void this.lose()
    this.noteRenewed(sentAt, row.changes)
  }

  /** A renewal that is refused does no harm until the lease is taken, and the next commit then says so. */
  private async heartbeat(): Promise<void> {
    const { leaseMs, shown } = this.database.address
    const message = `run ${this.run} was stopped, since ${shown} has been out of reach for so long that another process may have it.`
    // A process that has been paused first gets a moment for its renewal.
    const leftMs = Math.max(this.renewedAt + leaseMs * 0.9 - performance.now(), leaseMs / 10)
    const doubt = setTimeout(() => this.onInDoubt?.(new StepbookError('lock_lost', message)), leftMs).unref()
    await this.renew().catch(() => undefined)
    clearTimeout(doubt)
    if (this.timer && this.isLost) this.onLost?.(lockLost(this.run))
    else this.timer?.refresh()
  }

  private heldBy({ pid, host }: ProcessIdentity): Refusal {
    const wait = `If it is dead, its lease runs out within ${this.database.address.leaseMs / 1000} s.`
    return new Refusal(
      'locked',
      `run ${this.run} is held by process ${pid} on ${host}. Let it end, or stop it. ${wait}`,
    )
  }
}
