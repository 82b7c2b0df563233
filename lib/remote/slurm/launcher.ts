import { StepbookError } from '../../errors.js'
import { holderOf } from '../../run/index.js'
import { recordEnd } from '../box/ending.js'
import type { Launcher } from '../box/launcher.js'
import type { Stay } from '../box/stay.js'
import { until } from '../box/until.js'
import { slurm } from './commands.js'
import { isLive, type Job } from './queue.js'
import type { SlurmSettings } from './settings.js'
import { submit } from './submit.js'
import { ticketOf } from './ticket.js'

/** Slurm kills a job half a minute after it is cancelled, unless its cluster allows longer. */
const CANCEL_SECONDS = 300

/** Has a cluster run the watchdog as a job. This is the login node's side, which sees none of the job's processes. */
export function slurmLauncher(settings: SlurmSettings = {}): Launcher {
  return {
    start: async (stay, order, env) => void (await submit([stay], { settings, order, env, title: stay.id })),
    isActive: async (stay) => isLive(await jobOf(stay)) || hasHeartbeat(stay),
    stop,
  }
}

export async function jobOf(stay: Stay): Promise<Job | undefined> {
  const ticket = ticketOf(stay)
  return ticket && stay.queue.find(ticket)
}

/** A job that was killed leaves its locks, and nobody else can take the run until they have gone stale. */
export function hasHeartbeat(stay: Stay): boolean {
  return (stay.watchdog ?? holderOf(stay.folder)) !== undefined
}

async function stop(stay: Stay, reason: string): Promise<void> {
  const job = await jobOf(stay)
  if (!isLive(job)) return
  stay.note('stop', reason)
  await slurm('scancel', [job.id])
  const isGone = await until(async () => {
    const now = await jobOf(stay)
    // It may have requeued itself at that very moment.
    if (isLive(now) && now.requeues > job.requeues && now.state !== 'COMPLETING') await slurm('scancel', [job.id])
    return !isLive(now) && !hasHeartbeat(stay)
  }, CANCEL_SECONDS)
  if (!isGone) throw new StepbookError('job_survives', `job ${job.id} is cancelled, but has not yet ended. See squeue.`)
  await recordEnd(stay, reason)
}
