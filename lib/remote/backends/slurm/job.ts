// What a job runs on its node: the usual watchdog, and the handling of requeues around it.
import os from 'node:os'
import pRetry from 'p-retry'
import { messageOf } from '../../../errors.js'
import { History, LockedJournal } from '../../../run/index.js'
import { after } from '../../../timers.js'
import {
  recordEnd,
  RUNNER_GRACE_SECONDS,
  until,
  watch,
  watchdogConfigSchema,
  type Job,
  type RemoteRunDir,
} from '../../host/index.js'
import { slurm } from './exec.js'
import { CONFIG_VARIABLE, jobRecordOf } from './job-record.js'
import { hasHeartbeat, jobOf } from './launcher.js'
import { isWaiting, Queue } from './queue.js'
import { verdictOn, type Stop } from './requeue.js'

/** Long enough for the locks of a node that has failed to go stale. */
const TAKEOVER_SECONDS = 90
const REQUEUED = 'job_requeued'

interface JobSignals {
  /** Slurm has warned this process alone that the time limit is near. */
  warned: AbortSignal
  /** Slurm has sent TERM, which every process of a job gets. */
  terminated: AbortSignal
}

/** Returns whether the run has completed, which is what the cluster's accounting should show for the job. */
export async function serveJob(runDir: RemoteRunDir, signals: JobSignals): Promise<boolean> {
  await runJob(runDir, signals)
  return new History(runDir.read().records).end?.status === 'completed'
}

async function runJob(runDir: RemoteRunDir, { warned, terminated }: JobSignals): Promise<void> {
  const config = watchdogConfigSchema.parse(JSON.parse(process.env[CONFIG_VARIABLE] ?? ''))
  Reflect.deleteProperty(process.env, CONFIG_VARIABLE)
  const stop = stopFor({ warned, terminated })
  await until(() => !hasHeartbeat(runDir) || terminated.aborted, TAKEOVER_SECONDS)

  const jobRecord = jobRecordOf(runDir)
  const { records, isReleased } = runDir.read()
  if (!jobRecord || jobRecord.name !== process.env.SLURM_JOB_NAME || isReleased) return
  const since = records.slice(jobRecord.after)
  if (since.some((record) => record.type === 'end' && record.status !== 'interrupted')) return

  const counts = { requeues: Number(process.env.SLURM_RESTART_COUNT ?? 0), maxRequeues: jobRecord.max_requeues }
  if (counts.requeues > counts.maxRequeues) return recordEnd(runDir, `its job ${usedUp(counts)}`)
  if (Date.now() >= Date.parse(config.deadline))
    return recordEnd(runDir, `the deadline of ${config.deadline} has passed`)

  // A node that fails leaves its job no time to say so.
  if (counts.requeues > 0 && since.length > 0 && since.at(-1)?.code !== REQUEUED) {
    await noteRequeue(
      runDir,
      `The job was cut off, and is now on ${os.hostname()}`,
      counts.requeues,
      counts.maxRequeues,
    )
  }

  // An answer or a retry applies to one resume, and is in the journal from then on.
  const revisions = since.some(({ type }) => type === 'resume') ? { answers: {} } : config.revisions
  if (!warned.aborted && !terminated.aborted) await watch(runDir, { ...config, revisions }, { signal: stop })
  const { end } = new History(runDir.read().records)
  const hasOwnEnd = end && end.seq > jobRecord.after && end.status !== 'interrupted'
  if (!hasOwnEnd) await requeueIfDue(runDir, { ...counts, isWarned: warned.aborted })
}

/**
 * A runner that gets a second TERM exits at once, so it has time to act on Slurm's before the watchdog sends another.
 */
function stopFor({ warned, terminated }: JobSignals): AbortSignal {
  const stop = new AbortController()
  warned.addEventListener('abort', () => stop.abort("its job's time limit was near"))
  terminated.addEventListener('abort', () => after(RUNNER_GRACE_SECONDS, () => stop.abort('Slurm ended its job')))
  return stop.signal
}

async function requeueIfDue(runDir: RemoteRunDir, stop: Stop): Promise<void> {
  const job = await jobNow(runDir)
  if (!job) return
  const verdict = verdictOn(job, stop)
  if (!verdict) {
    // Slurm forgets a job within minutes, and the journal would say only that a signal came.
    if (job.state === 'COMPLETING') await recordEnd(runDir, runDir.readNote('stop') ?? `job ${job.id} was cancelled`)
    return
  }
  const what = `${job.id} ${verdict.cause} on ${os.hostname()}`
  if (verdict.action === 'give_up') {
    await recordEnd(runDir, `job ${what}, and ${usedUp(stop)}`)
    if (job.requeues > stop.requeues) await askSlurm(runDir, 'scancel', [job.id], (now) => !isWaiting(now))
    return
  }
  await noteRequeue(runDir, `Job ${what}`, stop.requeues + 1, stop.maxRequeues)
  if (verdict.action === 'wait') return
  await askSlurm(runDir, 'scontrol', ['requeue', job.id], (now) => now.requeues > job.requeues).catch(
    (error: unknown) => recordEnd(runDir, `job ${what}, and could not be requeued: ${messageOf(error)}`),
  )
}

/**
 * When Slurm complies it sends TERM to the whole job, which may kill the command that asked. The queue shows whether it
 * did.
 */
async function askSlurm(
  runDir: RemoteRunDir,
  command: 'scancel' | 'scontrol',
  args: string[],
  isDone: (now: Job) => boolean,
): Promise<void> {
  await slurm(command, args).catch(async (error: unknown) => {
    const now = await jobNow(runDir)
    if (!now || !isDone(now)) throw error
  })
}

/**
 * Bypasses the cache, and retries: a busy controller lets calls time out, and this one decides whether the run
 * continues.
 */
function jobNow(runDir: RemoteRunDir): Promise<Job | undefined> {
  return pRetry(() => jobOf(runDir, new Queue()), { retries: 5 })
}

function noteRequeue(runDir: RemoteRunDir, what: string, number: number, most: number): Promise<void> {
  const message = `${what}. This is requeue ${number} of at most ${most}.`
  return LockedJournal.hold(runDir.folder, (journal) => journal.append({ type: 'warn', code: REQUEUED, message }))
}

function usedUp({ maxRequeues }: Pick<Stop, 'maxRequeues'>): string {
  return `has used up its requeues (${maxRequeues})`
}
