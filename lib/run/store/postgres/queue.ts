// Waking and scheduling, on graphile-worker. A job only says "look at this run", and is done as soon as a worker has begun
// to. What makes one owner is the lease. A run's row says when it is due, so a job that is lost is added again.
import { once } from 'node:events'
import { setTimeout as sleep } from 'node:timers/promises'
import type * as Queue from 'graphile-worker'
import type { NextVisit, RunStore } from '../run-store.js'
import { failureOf, type Database } from './database.js'
import { loadQueue, quietLogger } from './peers.js'
import { QUEUE_SCHEMA } from './schema.js'

/** How often the queue is asked for jobs whose time has come. A job that is due at once comes with a notice. */
const POLL_MS = 250
const MAX_SWEEP_MS = 1000
/** A flow that a worker lacks may appear, as in a deploy. */
const SKIP_MS = 5000
const CLEAN_UP_MS = 3_600_000

/** The owner keeps its token, so one that was only cut off goes on if no other has taken the run by then. */
const WAKE_ABANDONED = `
  update stepbook.runs set lease_until = null, due_at = now(), changes = changes + 1
  where id in (
    select id from stepbook.runs where owner is not null and lease_until is not null and not stepbook.is_held(runs)
    for update skip locked)
  returning stepbook.wake(runs)`

const WAKE_OVERDUE = `
  select stepbook.wake(runs) from stepbook.runs
  where due_at < now() - $1 * interval '1 ms' and not stepbook.is_held(runs)
    and not exists (select from ${QUEUE_SCHEMA}.jobs where key = runs.id and locked_at is null and attempts = 0)
  limit 1000 for update of runs skip locked`

/** What the workers that died in the middle of a job have left. */
const CLEAN_UP = `
  select from ${QUEUE_SCHEMA}.complete_jobs(array(
    select id from ${QUEUE_SCHEMA}.jobs where attempts > 0 and updated_at < now() - interval '5 hours'))`

/** If anything has come since the worker looked, that has a job of its own. */
const SCHEDULE = `
  update stepbook.runs set due_at = now() + $3 * interval '1 ms' where id = $1 and changes = $2
  returning stepbook.wake(runs)`

type Work = Parameters<RunStore['work']>

export class PostgresQueue {
  private readonly visits = new Set<Promise<void>>()
  /** The flags of the jobs that this worker leaves to others, each with the time when it will try one again. */
  private readonly skipped = new Map<string, number>()

  constructor(
    private readonly database: Database,
    private readonly visit: Work[0],
    private readonly options: Work[1],
  ) {}

  async run(): Promise<void> {
    const queue = await loadQueue()
    await Promise.all([this.takeJobs(queue), this.sweep()])
    await Promise.all(this.visits)
  }

  /** The queue's runner stops for good if it cannot finish a job, as in an outage, so it is started again. */
  private async takeJobs(queue: typeof Queue): Promise<void> {
    const { signal } = this.options
    const pgPool = this.database.newPool({ max: 3, query_timeout: this.database.address.leaseMs / 2 })
    const stopped = signal.aborted ? Promise.resolve() : once(signal, 'abort')
    while (!signal.aborted) {
      try {
        const runner = await queue.run({
          pgPool,
          schema: QUEUE_SCHEMA,
          concurrency: 1,
          pollInterval: POLL_MS,
          noHandleSignals: true,
          logger: quietLogger(queue),
          parsedCronItems: [],
          // Unless jobs are finished in batches, a failure to finish one is an unhandled rejection.
          preset: { worker: { completeJobBatchDelay: 0, failJobBatchDelay: 0 } },
          forbiddenFlags: () => this.skippedFlags(),
          taskList: { visit: (payload) => this.onJob((payload as { run: string }).run) },
        })
        // After this it takes no more jobs, but never says that it has stopped.
        const failed = new Promise((resolve) => runner.events.once('pool:fatalError', resolve))
        await Promise.race([runner.promise, failed, stopped])
        await Promise.race([runner.stop(), failed])
        await this.untilNotFull()
      } catch (error) {
        const failure = failureOf(error, this.database.address)
        // The sweep reports an outage, once it has lasted.
        if (failure.code !== 'store_unreachable') this.options.onFault(failure)
        await this.pause(POLL_MS)
      }
    }
    await pgPool.end()
  }

  private skippedFlags(): string[] {
    for (const [flag, until] of this.skipped) if (until < performance.now()) this.skipped.delete(flag)
    return [...this.skipped.keys()]
  }

  /** A worker that is full takes no next job, which leaves it for another. */
  private async onJob(id: string): Promise<void> {
    const visit = this.visitRun(id)
      // The run is still due, so the sweep adds its job again.
      .catch(() => undefined)
      .finally(() => this.visits.delete(visit))
    this.visits.add(visit)
    await this.untilNotFull()
  }

  private async untilNotFull(): Promise<void> {
    const { concurrency, signal } = this.options
    while (this.visits.size >= concurrency && !signal.aborted) await Promise.race(this.visits)
  }

  private async visitRun(id: string): Promise<void> {
    const sql = "select changes, concat(flow, ' ', machine) as flag from stepbook.runs where id = $1"
    const [row] = await this.database.query<{ changes: string; flag: string }>(sql, [id], this.options.signal)
    if (!row) return
    const next = await this.visit(id)
    if (next === 'elsewhere') this.skipped.set(row.flag, performance.now() + SKIP_MS)
    // Its owner adds a job as it leaves, or else its lease runs out.
    if (next !== 'busy') await this.database.query(SCHEDULE, [id, row.changes, delayOf(next)])
  }

  private async sweep(): Promise<void> {
    const {
      database,
      options: { signal },
    } = this
    const everyMs = Math.min(database.address.leaseMs / 8, MAX_SWEEP_MS)
    for (let cleanedAt = -Infinity; !signal.aborted; await this.pause(everyMs)) {
      try {
        await database.query(WAKE_ABANDONED, [], signal)
        await database.query(WAKE_OVERDUE, [everyMs * 2], signal)
        if (performance.now() - cleanedAt < CLEAN_UP_MS) continue
        await database.query(CLEAN_UP, [], signal)
        cleanedAt = performance.now()
      } catch (error) {
        if (!signal.aborted) this.options.onFault(error)
      }
    }
  }

  private pause(ms: number): Promise<void> {
    return sleep(ms, undefined, { signal: this.options.signal }).catch(() => undefined)
  }
}

/** A delay and not a time, since this machine's clock may not be the database's. */
function delayOf(next: Exclude<NextVisit, 'busy'>): number | null {
  if (next === 'never') return null
  return next === 'elsewhere' ? 0 : Math.max(0, next - Date.now())
}
