import path from 'node:path'
import { codeOf, Refusal } from '../../errors.js'
import {
  DEFAULT_DIR,
  dirOf,
  findRun,
  followMove,
  handoffsOf,
  headerIn,
  journalOf,
  newestFirst,
  ownerElsewhere,
  readLazily,
  runFolder,
  localSettings,
  settingsHistory,
  type Handoff,
  type JournalRecord,
  type Recorded,
  type RunEntry,
  type Settings,
} from '../../run/index.js'
import { RemoteRunDir } from '../host/index.js'
import { findTarget, type Target } from '../targets.js'

/** A run as this machine's copy of its journal describes it. */
export interface KnownRun {
  id: string
  folder: string
  header: Recorded<RunEntry>
  records: readonly JournalRecord[]
  /** Its latest settings, with the paths of this machine. */
  settings: Settings
  /** Set while a host owns the run. */
  remote?: RemoteLocation
}

export interface RemoteLocation {
  target: string
  handoff: Handoff
  runDir: RemoteRunDir
}

/** The folder of the run with this id or prefix, or else of the newest run that was ever handed off. */
export async function folderOfRun(run: string | undefined, given = DEFAULT_DIR): Promise<string> {
  const dir = path.resolve(given)
  if (run !== undefined) return runFolder(dir, findRun(dir, run))
  for (const id of newestFirst(dir)) {
    const records = await readLazily(runFolder(dir, id)).catch(() => [])
    if (handoffsOf(records).length > 0) return runFolder(dir, id)
  }
  throw new Refusal('no_such_run', `no run in ${dir} has been handed off. Check --dir, or try "remote ps".`)
}

export async function readKnownRun(run: string | undefined, dir?: string): Promise<KnownRun> {
  const folder = await folderOfRun(run, dir)
  return knownRunOf({ folder, records: await readLazily(folder) })
}

export function knownRunOf({ folder, records }: Pick<KnownRun, 'folder' | 'records'>): KnownRun {
  const header = headerIn(records, journalOf(folder))
  const id = path.basename(folder)
  const handoff = ownerElsewhere(records, folder)
  const remote =
    handoff?.target && !handoff.store ? { target: handoff.target, handoff, runDir: runDirOf(id, handoff) } : undefined
  const settings = remote ? localSettings(header, records) : (settingsHistory(header, records).at(-1) ?? header)
  return { id, folder, header, records, settings: followMove(settings, dirOf(folder)), remote }
}

/** The target that owns a run. Refuses if it has been removed, as happens when a rental ends. */
export function targetOf({ target, runDir }: RemoteLocation): Target {
  try {
    return findTarget(target)
  } catch (error) {
    if (codeOf(error) !== 'unknown_target') throw error
    throw new Refusal(
      'unknown_target',
      `run ${runDir.id} is on ${target}, which is no longer a target. If the machine is still there, add it again. ` +
        `Continue from the last copy with "remote fetch ${runDir.id} --override REASON" if it is not.`,
    )
  }
}

function runDirOf(id: string, { dir }: Handoff): RemoteRunDir {
  return new RemoteRunDir({ id, home: path.dirname(dir) })
}
