import { currentStep, totalSpend } from '../../inspect/index.js'
import { History, statusOf, type JournalRecord } from '../../run/index.js'
import { jobOf } from '../slurm/launcher.js'
import type { Job } from '../slurm/queue.js'
import { ticketOf } from '../slurm/ticket.js'
import { launcherOf } from './launcher.js'
import type { Standing } from './protocol.js'
import { refusalOf } from './refusal.js'
import type { Stay } from './stay.js'

/** How a run stands on this box. It follows from the journal and the locks. */
export async function standingOf(stay: Stay): Promise<Standing> {
  // Asked first, so that a run which ends in between is not taken for one that has crashed.
  const isWatched = await launcherOf(stay).isActive(stay)
  const { records } = stay.read()
  const { watch } = stay
  const ticket = ticketOf(stay)
  const job = await jobOf(stay)
  const since = records.slice(ticket?.after ?? watch?.after)
  // A job that is still in the queue goes on with a run that was interrupted.
  const hasEnded = since.some((record) => record.type === 'end' && !(ticket && record.status === 'interrupted'))
  if (isWatched && !hasEnded) return { ...progressOf(records, true), status: 'running', deadline: watch?.deadline, job }

  const status = statusOf(records, stay.folder)
  const isNew = records.findLast(({ type }) => ['handoff', 'resume', 'end'].includes(type))?.type === 'handoff'
  const whyNot = ticket && whyJobDidNothing(stay, since, job)
  if (isNew || status === 'remote') return { ...progressOf(records, true), status: 'not_started', job, ...whyNot }
  return { ...progressOf(records), status, job, ...whyNot }
}

/** Nobody waits for a job to begin, so it is here that they learn why it did not. */
function whyJobDidNothing(
  stay: Stay,
  since: readonly JournalRecord[],
  job: Job | undefined,
): { reason: string } | undefined {
  if (stay.noted('refusal') !== undefined) return { reason: refusalOf(stay).message }
  if (since.length > 0) return undefined
  if (job?.state === 'CANCELLED') return { reason: `job ${job.id} was cancelled while it waited` }
  return { reason: `no job has gone on with it. Do the nodes share the root folder? See ${stay.log}.` }
}

/** What a journal says of how far its run has got. If the run is going on, its last ending is left out. */
export function progressOf(records: readonly JournalRecord[], isGoingOn = false): Omit<Standing, 'status'> {
  const history = new History(records)
  const end = isGoingOn ? undefined : history.end
  return {
    step: (end ? end.step : currentStep(history)) ?? null,
    spend: totalSpend(history),
    reason: end?.reason,
    waiting: end?.waiting,
    warnings: records.filter(({ type }) => type === 'warn').length,
    updated_at: records.at(-1)?.at ?? '',
  }
}
