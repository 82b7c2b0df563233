import { Refusal } from '../errors.js'
import { machineOf, readKnown } from './away.js'
import { Box } from './box/client.js'
import type { RemoteOptions } from './options.js'
import { statusOn, type RemoteStatus } from './status.js'
import { findTarget } from './targets.js'

const REASON = 'it was stopped by "remote kill"'

export interface KillOptions extends RemoteOptions {
  /** Looks for the run on this machine, whatever is known here. That reaches an orphan. */
  target?: string
  /** Why, for the journal. */
  reason?: string
}

/** Interrupts a run, and resolves once none of its processes is left. The run can be resumed, and the box goes on. */
export async function killRemote(run: string, options: KillOptions = {}): Promise<RemoteStatus> {
  const { reason = REASON, target } = options
  if (target !== undefined) return Box.visit(findTarget(target), options, (box) => killAny(box, run, reason))
  const { id, away } = await readKnown(run, options.dir)
  if (!away) {
    throw new Refusal(
      'not_remote',
      `run ${id} is on this machine. To stop a copy that goes on elsewhere, give --target.`,
    )
  }
  const standing = await Box.visit(machineOf(away), options, (box) =>
    box.call('kill', { ...away.stay.address, reason }),
  )
  return statusOn(away.target, id, standing)
}

async function killAny(box: Box, run: string, reason: string): Promise<RemoteStatus> {
  const { name } = box.target
  const stays = (await box.call('list', { root: box.root, claimed: [] })).filter(({ id }) => id === run)
  const running = stays.filter(({ standing }) => standing.status === 'running')
  const [stay, ...others] = running.length > 0 ? running : stays.slice(0, 1)
  if (!stay)
    throw new Refusal('no_such_run', `${name} has no run "${run}". Give its whole id, as "remote ps" shows it.`)
  if (others.length > 0) {
    throw new Refusal('no_such_run', `${name} runs several runs called ${run}. Stop each from the folder that sent it.`)
  }
  return statusOn(name, run, await box.call('kill', { id: stay.id, home: stay.home, reason }))
}
