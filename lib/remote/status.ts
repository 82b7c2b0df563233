import { codeOf, messageOf } from '../errors.js'
import { statusOf } from '../run/index.js'
import { readKnown, type Away, type Known } from './away.js'
import { Box } from './box/client.js'
import type { Standing } from './box/protocol.js'
import { progressOf } from './box/standing.js'
import type { RemoteOptions } from './options.js'
import { isWaiting } from './slurm/queue.js'
import { findTarget } from './targets.js'

/** How a run that was handed off stands. If it is `unreachable` or `lost`, the figures are those of its last copy. */
export interface RemoteStatus extends Omit<Standing, 'status'> {
  id: string
  /** The machine that has it, or null once it is home. */
  target: string | null
  status: Standing['status'] | 'queued' | 'unreachable' | 'lost'
}

/** Asks the machine that has a run how it stands. Default: the newest run that was handed off. */
export async function remoteStatus(run?: string, options: RemoteOptions = {}): Promise<RemoteStatus> {
  const known = await readKnown(run, options.dir)
  const { id, away } = known
  if (!away) return statusAtHome(known)
  try {
    const standing = await Box.visit(findTarget(away.target), options, (box) => box.call('status', away.stay.address))
    return statusOn(away.target, id, standing)
  } catch (error) {
    options.signal?.throwIfAborted()
    if (codeOf(error) === 'unreachable') return lastKnown(known, away, 'unreachable', messageOf(error))
    if (codeOf(error) === 'run_lost') return lastKnown(known, away, 'lost', messageOf(error))
    if (codeOf(error) === 'unknown_target' && away.handoff.rental !== undefined) {
      return lastKnown(known, away, 'lost', `${away.target} was rented, and has ended.`)
    }
    throw error
  }
}

/** What a box has said of a run, as people are told it. */
export function statusOn(target: string, id: string, standing: Standing): RemoteStatus {
  const isQueued = standing.status === 'running' && isWaiting(standing.job)
  return { id, target, ...standing, ...(isQueued && { status: 'queued' }) }
}

export function statusAtHome({ id, records, folder }: Known): RemoteStatus {
  const status = statusOf(records, folder)
  return { id, target: null, ...progressOf(records), status: status === 'remote' ? 'lost' : status }
}

export function lastKnown(
  { id, records }: Known,
  { target }: Away,
  status: 'unreachable' | 'lost',
  reason: string,
): RemoteStatus {
  return { id, target, ...progressOf(records, true), status, reason }
}
