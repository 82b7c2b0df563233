import fs from 'node:fs'
import path from 'node:path'
import { Refusal } from '../../errors.js'
import type { Json } from '../../formats/json.js'
import {
  followMove,
  History,
  settingsHistory,
  type JournalRecord,
  type Recorded,
  type RunEntry,
  type Settings,
} from '../state/index.js'
import { DEFAULT_DIR, findRun, runFolder } from './layout.js'
import { localSettings } from './ownership.js'
import { headerIn, readLazily } from './read.js'
import type { Status } from './run-store.js'
import { newestFirst, statusOf } from './status.js'
import { valuesIn } from './value-files.js'

/** A run as a reader finds it, whether or not it is still in progress. */
export interface LoadedRun {
  folder: string
  header: Recorded<RunEntry>
  records: JournalRecord[]
  history: History
  /** The latest settings. */
  settings: Settings
  status: Status
  /** The value that a record's JSON stands for. */
  read: (json: Json | undefined) => unknown
}

/** The path of the run that a person means: an id or a prefix of one, a path, or else the newest. */
export function locateRun(given: string | undefined, dir = DEFAULT_DIR): string {
  if (given !== undefined && (given.includes('/') || given.endsWith('.ndjson'))) return path.resolve(given)
  const id = given === undefined ? newestFirst(dir)[0] : findRun(dir, given)
  if (id === undefined) throw new Refusal('no_such_run', `there are no runs in ${dir}. Start one, or give --dir.`)
  return path.resolve(runFolder(dir, id))
}

/** A run's settings, with the paths that have moved along with its folder. */
export function locatedSettings({ header, records, folder, status, settings: latest }: LoadedRun): Settings {
  const settings = status === 'remote' ? localSettings(header, records) : latest
  const isInRuns = path.basename(path.dirname(folder)) === 'runs'
  return isInRuns ? followMove(settings, path.resolve(folder, '../..')) : settings
}

/** Reads a run from the path of its journal or its folder. */
export async function loadRun(journalOrFolder: string): Promise<LoadedRun> {
  const records = await readLazily(journalOrFolder)
  const header = headerIn(records, journalOrFolder)

  const real = fs.realpathSync(journalOrFolder)
  const folder = fs.statSync(real).isDirectory() ? real : path.dirname(real)
  const values = valuesIn(folder)
  return {
    folder,
    header,
    records,
    history: new History(records),
    settings: settingsHistory(header, records).at(-1) ?? header,
    status: statusOf(records, folder),
    read: (json) => values.recorded(json),
  }
}
