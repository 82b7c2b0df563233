import { StepbookError } from '../../../errors.js'
import { holderOf } from '../../../run/index.js'
import { recordEnd, until, type Job, type Launcher, type RemoteRunDir, type Submission } from '../../host/index.js'
import { slurm } from './exec.js'
import { jobRecordOf } from './job-record.js'
import { isLive, Queue } from './queue.js'
import type { SlurmSettings } from './settings.js'
import { submit } from './submit.js'

/** Slurm kills a job half a minute after it is cancelled, unless its cluster allows longer. */
const CANCEL_SECONDS = 300

/** A process serves one call, and all the runs of that call share their queries of the controller. */
const sharedQueue = new Queue()

/** Has a cluster run the watchdog as a job. This is the login node's side, which sees none of the job's processes. */
export function slurmLauncher(settings: SlurmSettings = {}): Launcher {
  return {
    start: async (runDir, config, env) => void (await submit([runDir], { settings, config, env, title: runDir.id })),
    isActive: async (runDir) => isLive(await jobOf(runDir)) || hasHeartbeat(runDir),
    stop,
    submissionOf,
  }
}

export async function jobOf(runDir: RemoteRunDir, queue = sharedQueue): Promise<Job | undefined> {
  const jobRecord = jobRecordOf(runDir)
  return jobRecord && queue.find(jobRecord)
}

/** A killed job leaves its locks behind, and no other process can take the run until they are stale. */
export function hasHeartbeat(runDir: RemoteRunDir): boolean {
  return (runDir.watchdog ?? holderOf(runDir.folder)) !== undefined
}

async function submissionOf(runDir: RemoteRunDir): Promise<Submission | undefined> {
  const jobRecord = jobRecordOf(runDir)
  if (!jobRecord) return undefined
  const job = await sharedQueue.find(jobRecord)
  const whyNotStarted =
    job?.state === 'CANCELLED'
      ? `job ${job.id} was cancelled while it waited`
      : `no job has started it. Do the nodes share the root folder? See ${runDir.log}.`
  return { after: jobRecord.after, job, whyNotStarted }
}

async function stop(runDir: RemoteRunDir, reason: string): Promise<void> {
  const job = await jobOf(runDir)
  if (!isLive(job)) return
  runDir.writeNote('stop', reason)
  await slurm('scancel', [job.id])
  const isGone = await until(async () => {
    const now = await jobOf(runDir)
    // It may have requeued itself at that very moment.
    if (isLive(now) && now.requeues > job.requeues && now.state !== 'COMPLETING') await slurm('scancel', [job.id])
    return !isLive(now) && !hasHeartbeat(runDir)
  }, CANCEL_SECONDS)
  if (!isGone) throw new StepbookError('job_survives', `job ${job.id} is cancelled, but has not yet ended. See squeue.`)
  await recordEnd(runDir, reason)
}
