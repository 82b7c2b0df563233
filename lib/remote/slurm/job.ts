// A job's side, on whichever node it has got: the usual watchdog, and around it the matter of being requeued.
import os from 'node:os'
import pRetry from 'p-retry'
import { messageOf } from '../../errors.js'
import { History, LockedJournal } from '../../run/index.js'
import { after } from '../../timers.js'
import { recordEnd } from '../box/ending.js'
import { RUNNER_GRACE_SECONDS } from '../box/halt.js'
import { orderSchema } from '../box/protocol.js'
import { Stay } from '../box/stay.js'
import { until } from '../box/until.js'
import { watch } from '../box/watchdog.js'
import { slurm } from './commands.js'
import { hasHeartbeat, jobOf } from './launcher.js'
import { isWaiting, type Job } from './queue.js'
import { verdictOn, type Stop } from './requeue.js'
import { ORDER_VARIABLE, ticketOf } from './ticket.js'

/** Long enough for the locks of a node that has failed to go stale. */
const TAKEOVER_SECONDS = 90
const REQUEUED = 'job_requeued'

export interface JobSignals {
  /** Slurm has warned this process alone that the time limit is near. */
  warned: AbortSignal
  /** Slurm has sent TERM, which every process of a job gets. */
  terminated: AbortSignal
}

/** Gives whether the run has completed, which is what the cluster's accounts should show of the job. */
export async function serveJob(stay: Stay, signals: JobSignals): Promise<boolean> {
  await goOn(stay, signals)
  return new History(stay.read().records).end?.status === 'completed'
}

async function goOn(stay: Stay, { warned, terminated }: JobSignals): Promise<void> {
  const order = orderSchema.parse(JSON.parse(process.env[ORDER_VARIABLE] ?? ''))
  Reflect.deleteProperty(process.env, ORDER_VARIABLE)
  const stop = stopFor({ warned, terminated })
  await until(() => !hasHeartbeat(stay) || terminated.aborted, TAKEOVER_SECONDS)

  const ticket = ticketOf(stay)
  const { records, isReleased } = stay.read()
  if (!ticket || ticket.name !== process.env.SLURM_JOB_NAME || isReleased) return
  const since = records.slice(ticket.after)
  if (since.some((record) => record.type === 'end' && record.status !== 'interrupted')) return

  const counts = { requeues: Number(process.env.SLURM_RESTART_COUNT ?? 0), maxRequeues: ticket.max_requeues }
  if (counts.requeues > counts.maxRequeues) return recordEnd(stay, `its job ${usedUp(counts)}`)
  if (Date.now() >= Date.parse(order.deadline)) return recordEnd(stay, `the deadline of ${order.deadline} has passed`)

  // A node that fails leaves its job no time to say so.
  if (counts.requeues > 0 && since.length > 0 && since.at(-1)?.code !== REQUEUED) {
    await noteRequeue(stay, `The job was cut off, and is now on ${os.hostname()}`, counts.requeues, counts.maxRequeues)
  }

  // An answer or a retry holds for one resume, and the journal has it from then on.
  const revisions = since.some(({ type }) => type === 'resume') ? { answers: {} } : order.revisions
  if (!warned.aborted && !terminated.aborted) await watch(stay, { ...order, revisions }, { signal: stop })
  const { end } = new History(stay.read().records)
  const hasOwnEnd = end && end.seq > ticket.after && end.status !== 'interrupted'
  if (!hasOwnEnd) await requeueIfDue(stay, { ...counts, isWarned: warned.aborted })
}

/** A runner that gets a second TERM exits at once, so it is left to act on Slurm's before the watchdog steps in. */
function stopFor({ warned, terminated }: JobSignals): AbortSignal {
  const stop = new AbortController()
  warned.addEventListener('abort', () => stop.abort("its job's time limit was near"))
  terminated.addEventListener('abort', () => after(RUNNER_GRACE_SECONDS, () => stop.abort('Slurm ended its job')))
  return stop.signal
}

async function requeueIfDue(stay: Stay, stop: Stop): Promise<void> {
  const job = await jobNow(stay)
  if (!job) return
  const verdict = verdictOn(job, stop)
  if (!verdict) {
    // Slurm forgets a job within minutes, and the journal would say only that a signal came.
    if (job.state === 'COMPLETING') await recordEnd(stay, stay.noted('stop') ?? `job ${job.id} was cancelled`)
    return
  }
  const what = `${job.id} ${verdict.cause} on ${os.hostname()}`
  if (verdict.action === 'give_up') {
    await recordEnd(stay, `job ${what}, and ${usedUp(stop)}`)
    if (job.requeues > stop.requeues) await askSlurm(stay, 'scancel', [job.id], (now) => !isWaiting(now))
    return
  }
  await noteRequeue(stay, `Job ${what}`, stop.requeues + 1, stop.maxRequeues)
  if (verdict.action === 'wait') return
  await askSlurm(stay, 'scontrol', ['requeue', job.id], (now) => now.requeues > job.requeues).catch((error: unknown) =>
    recordEnd(stay, `job ${what}, and could not be requeued: ${messageOf(error)}`),
  )
}

/** Slurm sends TERM to the whole job as it obeys, which may end the very command that asked. The queue tells which. */
async function askSlurm(
  stay: Stay,
  command: 'scancel' | 'scontrol',
  args: string[],
  isDone: (now: Job) => boolean,
): Promise<void> {
  await slurm(command, args).catch(async (error: unknown) => {
    const now = await jobNow(stay)
    if (!now || !isDone(now)) throw error
  })
}

/** Asks afresh, and several times: a busy controller lets calls time out, and the run's future hangs on this one. */
function jobNow({ address }: Stay): Promise<Job | undefined> {
  return pRetry(() => jobOf(new Stay(address)), { retries: 5 })
}

function noteRequeue(stay: Stay, what: string, number: number, most: number): Promise<void> {
  const message = `${what}. This is requeue ${number} of at most ${most}.`
  return LockedJournal.hold(stay.folder, (custody) => custody.append({ type: 'warn', code: REQUEUED, message }))
}

function usedUp({ maxRequeues }: Pick<Stop, 'maxRequeues'>): string {
  return `has used up its requeues (${maxRequeues})`
}
