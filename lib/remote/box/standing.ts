import { currentStep, totalSpend } from '../../inspect/tree.js'
import { History } from '../../run/history.js'
import type { JournalRecord } from '../../run/records.js'
import { statusOf } from '../../run/status.js'
import { launcherOf } from './launcher.js'
import type { Standing } from './protocol.js'
import type { Stay } from './stay.js'

/** How a run stands on this box. It follows from the journal and the locks. */
export async function standingOf(stay: Stay): Promise<Standing> {
  // Asked first, so that a run which ends in between is not taken for one that has crashed.
  const isWatched = await launcherOf(stay).isActive(stay)
  const { records } = stay.read()
  const { watch } = stay
  const hasEnded = records.some(({ type, seq }) => type === 'end' && seq > (watch?.after ?? 0))
  if (isWatched && !hasEnded) return { ...progressOf(records, true), status: 'running', deadline: watch?.deadline }

  const status = statusOf(records, stay.folder)
  const isNew = records.findLast(({ type }) => ['handoff', 'resume', 'end'].includes(type))?.type === 'handoff'
  if (isNew || status === 'remote') return { ...progressOf(records, true), status: 'not_started' }
  return { ...progressOf(records), status }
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
