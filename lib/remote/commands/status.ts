import { codeOf, messageOf } from '../../errors.js'
import { statusOf } from '../../run/index.js'
import { isQueued } from '../backends/index.js'
import { progressOf, type RemoteState } from '../host/index.js'
import type { RemoteOptions } from '../options.js'
import { Host } from '../rpc/index.js'
import { findTarget } from '../targets.js'
import { readKnownRun, type KnownRun, type RemoteLocation } from './known-run.js'

/**
 * The status of a run that was handed off. If it is `unreachable` or `lost`, the figures are those of its last copy.
 */
export interface RemoteStatus extends Omit<RemoteState, 'status'> {
  id: string
  /** The target that owns it, or null once this machine does again. */
  target: string | null
  status: RemoteState['status'] | 'queued' | 'unreachable' | 'lost'
}

/** Asks a run's host for its status. Default: the newest run that was handed off. */
export async function remoteStatus(run?: string, options: RemoteOptions = {}): Promise<RemoteStatus> {
  const known = await readKnownRun(run, options.dir)
  const { id, remote } = known
  if (!remote) return localStatusOf(known)
  try {
    const state = await Host.withConnection(findTarget(remote.target), options, (host) =>
      host.call('status', remote.runDir.address),
    )
    return statusOn(remote.target, id, state)
  } catch (error) {
    options.signal?.throwIfAborted()
    if (codeOf(error) === 'unreachable') return lastKnown(known, remote, 'unreachable', messageOf(error))
    if (codeOf(error) === 'run_lost') return lastKnown(known, remote, 'lost', messageOf(error))
    if (codeOf(error) === 'unknown_target' && remote.handoff.rental !== undefined) {
      return lastKnown(known, remote, 'lost', `${remote.target} was rented, and has ended.`)
    }
    throw error
  }
}

/** Converts the state that a host reports to the status that users see. */
export function statusOn(target: string, id: string, state: RemoteState): RemoteStatus {
  const isWaiting = state.status === 'running' && isQueued(state.job)
  return { id, target, ...state, ...(isWaiting && { status: 'queued' }) }
}

export function localStatusOf({ id, records, folder }: KnownRun): RemoteStatus {
  const status = statusOf(records, folder)
  return { id, target: null, ...progressOf(records), status: status === 'remote' ? 'lost' : status }
}

export function lastKnown(
  { id, records }: KnownRun,
  { target }: RemoteLocation,
  status: 'unreachable' | 'lost',
  reason: string,
): RemoteStatus {
  return { id, target, ...progressOf(records, true), status, reason }
}
