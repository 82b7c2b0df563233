import path from 'node:path'
import { messageOf } from '../errors.js'
import { overviews } from '../inspect/index.js'
import { DEFAULT_DIR } from '../run/index.js'
import { readKnown, type Known } from './away.js'
import { Box } from './box/client.js'
import type { RemoteOptions } from './options.js'
import { lastKnown, statusOn, type RemoteStatus } from './status.js'
import { findTarget, listTargets } from './targets.js'

/** A run that a target has, or should have. */
export interface RemoteRun extends RemoteStatus {
  target: string
  /** Whether no journal in this folder says that the run is there. */
  orphan: boolean
  /** The folder that it has there. */
  folder: string
}

/** Compares what each target has with what the journals here say. */
export async function listRemote(options: RemoteOptions = {}): Promise<RemoteRun[]> {
  const dir = path.resolve(options.dir ?? DEFAULT_DIR)
  const sent = overviews(dir).filter(({ status }) => status === 'remote')
  const known = await Promise.all(sent.map(({ id }) => readKnown(id, dir)))
  const saved = listTargets((error) => options.onNote?.(error.message)).map(({ name }) => name)
  const names = new Set([...saved, ...sent.flatMap(({ target }) => target ?? [])])
  // Several machines are called at once, so none may put a question.
  const lists = await Promise.all([...names].map((name) => runsOn(name, known, { ...options, confirm: undefined })))
  // Two names for one machine show the same runs.
  const claimed = new Set(lists.flat().flatMap(({ orphan, folder }) => (orphan ? [] : folder)))
  return lists.flat().filter(({ orphan, folder }) => !orphan || !claimed.has(folder))
}

async function runsOn(target: string, all: readonly Known[], options: RemoteOptions): Promise<RemoteRun[]> {
  const missing = (status: 'unreachable' | 'lost', reason: string, found: readonly string[] = []): RemoteRun[] =>
    all.flatMap((known) => {
      const { away } = known
      if (away?.target !== target || found.includes(away.stay.home)) return []
      return { ...lastKnown(known, away, status, reason), target, orphan: false, folder: away.stay.home }
    })
  const homes = all.flatMap(({ away }) => (away?.target === target ? away.stay.home : []))
  try {
    const stays = await Box.visit(findTarget(target), options, (box) =>
      box.call('list', { root: box.root, claimed: homes }),
    )
    const runs = stays.map(({ id, home, standing }) => ({
      ...statusOn(target, id, standing),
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
