import path from 'node:path'
import { messageOf } from '../../errors.js'
import { listRuns } from '../../inspect/index.js'
import { DEFAULT_DIR } from '../../run/index.js'
import type { RemoteOptions } from '../options.js'
import { Host } from '../rpc/index.js'
import { findTarget, listTargets } from '../targets.js'
import { readKnownRun, type KnownRun } from './known-run.js'
import { lastKnown, statusOn, type RemoteStatus } from './status.js'

/** A run that a target has, or should have. */
export interface RemoteRun extends RemoteStatus {
  target: string
  /** Whether no journal in this folder says that the run is there. */
  orphan: boolean
  /** Its run directory on the host. */
  folder: string
}

/** Compares what each target has with what the journals here say. */
export async function listRemote(options: RemoteOptions = {}): Promise<RemoteRun[]> {
  const dir = path.resolve(options.dir ?? DEFAULT_DIR)
  const away = await listRuns({ dir, status: 'remote' })
  const known = await Promise.all(away.map(({ id }) => readKnownRun(id, dir)))
  const saved = listTargets((error) => options.onNote?.(error.message)).map(({ name }) => name)
  const names = new Set([...saved, ...known.flatMap(({ remote }) => remote?.target ?? [])])
  // Several hosts are contacted at once, so none may prompt.
  const lists = await Promise.all([...names].map((name) => runsOn(name, known, { ...options, confirm: undefined })))
  // Two names for one machine show the same runs.
  const claimed = new Set(lists.flat().flatMap(({ orphan, folder }) => (orphan ? [] : folder)))
  return lists.flat().filter(({ orphan, folder }) => !orphan || !claimed.has(folder))
}

async function runsOn(target: string, all: readonly KnownRun[], options: RemoteOptions): Promise<RemoteRun[]> {
  const missing = (status: 'unreachable' | 'lost', reason: string, found: readonly string[] = []): RemoteRun[] =>
    all.flatMap((known) => {
      const { remote } = known
      if (remote?.target !== target || found.includes(remote.runDir.home)) return []
      return { ...lastKnown(known, remote, status, reason), target, orphan: false, folder: remote.runDir.home }
    })
  const homes = all.flatMap(({ remote }) => (remote?.target === target ? remote.runDir.home : []))
  try {
    const runDirs = await Host.withConnection(findTarget(target), options, (host) =>
      host.call('list', { root: host.root, claimed: homes }),
    )
    const runs = runDirs.map(({ id, home, standing: state }) => ({
      ...statusOn(target, id, state),
      target,
      orphan: !homes.includes(home),
      folder: home,
    }))
    return [
      ...runs,
      ...missing(
        'lost',
        `${target} does not have it.`,
        runs.map(({ folder }) => folder),
      ),
    ]
  } catch (error) {
    options.signal?.throwIfAborted()
    options.onNote?.(`${target} is unreachable: ${messageOf(error)}`)
    return missing('unreachable', messageOf(error))
  }
}
