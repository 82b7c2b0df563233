import { Refusal } from '../../errors.js'
import type { RemoteOptions } from '../options.js'
import { Host } from '../rpc/index.js'
import { findTarget } from '../targets.js'
import { readKnownRun, targetOf } from './known-run.js'
import { statusOn, type RemoteStatus } from './status.js'

const REASON = 'it was stopped by "remote kill"'

interface KillOptions extends RemoteOptions {
  /** Looks for the run on this target, whatever the local journals say. This is how to reach an orphan. */
  target?: string
  /** Why, for the journal. */
  reason?: string
}

/** Interrupts a run, and resolves once none of its processes is left. The run can be resumed, and the host stays up. */
export async function killRemote(run: string, options: KillOptions = {}): Promise<RemoteStatus> {
  const { reason = REASON, target } = options
  if (target !== undefined)
    return Host.withConnection(findTarget(target), options, (host) => killAny(host, run, reason))
  const { id, remote } = await readKnownRun(run, options.dir)
  if (!remote) {
    throw new Refusal(
      'not_remote',
      `run ${id} is on this machine. To stop a copy that is running elsewhere, give --target.`,
    )
  }
  const state = await Host.withConnection(targetOf(remote), options, (host) =>
    host.call('kill', { ...remote.runDir.address, reason }),
  )
  return statusOn(remote.target, id, state)
}

async function killAny(host: Host, run: string, reason: string): Promise<RemoteStatus> {
  const { name } = host.target
  const runDirs = (await host.call('list', { root: host.root, claimed: [] })).filter(({ id }) => id === run)
  const running = runDirs.filter(({ standing: state }) => state.status === 'running')
  const [runDir, ...others] = running.length > 0 ? running : runDirs.slice(0, 1)
  if (!runDir)
    throw new Refusal('no_such_run', `${name} has no run "${run}". Give its whole id, as "remote ps" shows it.`)
  if (others.length > 0) {
    throw new Refusal('no_such_run', `${name} runs several runs called ${run}. Stop each from the folder that sent it.`)
  }
  return statusOn(name, run, await host.call('kill', { id: runDir.id, home: runDir.home, reason }))
}
