import path from 'node:path'
import { codeOf, Refusal } from '../errors.js'
import {
  DEFAULT_DIR,
  findRun,
  followMove,
  handoffsOf,
  headerIn,
  journalOf,
  newestFirst,
  ownerElsewhere,
  readLazily,
  runFolder,
  settingsAtHome,
  settingsHistory,
  type Handoff,
  type JournalRecord,
  type Recorded,
  type RunEntry,
  type Settings,
} from '../run/index.js'
import { Stay } from './box/stay.js'
import { findTarget, type Target } from './targets.js'

/** A run as this machine knows it. */
export interface Known {
  id: string
  folder: string
  header: Recorded<RunEntry>
  records: readonly JournalRecord[]
  /** Its latest settings, with the paths of this machine. */
  settings: Settings
  /** Where it is, unless it is here. */
  away?: Away
}

export interface Away {
  target: string
  handoff: Handoff
  stay: Stay
}

/** The folder of the run that has this id or prefix, or else of the newest that was ever handed off. */
export async function folderOfRun(run: string | undefined, given = DEFAULT_DIR): Promise<string> {
  const dir = path.resolve(given)
  if (run !== undefined) return runFolder(dir, findRun(dir, run))
  for (const id of newestFirst(dir)) {
    const records = await readLazily(runFolder(dir, id)).catch(() => [])
    if (handoffsOf(records).length > 0) return runFolder(dir, id)
  }
  throw new Refusal('no_such_run', `no run in ${dir} has been handed off. Check --dir, or try "remote ps".`)
}

export async function readKnown(run: string | undefined, dir?: string): Promise<Known> {
  const folder = await folderOfRun(run, dir)
  return knownFrom({ folder, records: await readLazily(folder) })
}

export function knownFrom({ folder, records }: Pick<Known, 'folder' | 'records'>): Known {
  const header = headerIn(records, journalOf(folder))
  const id = path.basename(folder)
  const handoff = ownerElsewhere(records, folder)
  const away = handoff?.target ? { target: handoff.target, handoff, stay: stayOf(id, handoff) } : undefined
  const settings = away ? settingsAtHome(header, records) : (settingsHistory(header, records).at(-1) ?? header)
  return { id, folder, header, records, settings: followMove(settings, path.resolve(folder, '../..')), away }
}

/** The target that has a run. It may have been removed, or been a rental that has ended. */
export function machineOf({ target, stay }: Away): Target {
  try {
    return findTarget(target)
  } catch (error) {
    if (codeOf(error) !== 'unknown_target') throw error
    throw new Refusal(
      'unknown_target',
      `run ${stay.id} is on ${target}, which is no longer a target. If the machine is still there, add it again. ` +
        `Go on from the last copy with "remote fetch ${stay.id} --override REASON" if it is not.`,
    )
  }
}

function stayOf(id: string, { dir }: Handoff): Stay {
  return new Stay({ id, home: path.dirname(dir) })
}
