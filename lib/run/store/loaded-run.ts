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
import type { ValueStore } from '../values/index.js'
import { DEFAULT_DIR, findRun, runFolder } from './layout.js'
import { localSettings } from './ownership.js'
import { headerIn, readLazily } from './read.js'
import type { RunStore, Status, StoreOptions } from './run-store.js'
import { newestFirst, statusFrom, statusOf } from './status.js'
import { storeFor } from './store-for.js'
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
  values: ValueStore
  /** The value that a record's JSON stands for. */
  read: (json: Json | undefined) => unknown
}

/** Reads the run that a person means: an id or a prefix of one, a path, or else the newest. */
export async function namedRun(given: string | undefined, options: StoreOptions): Promise<LoadedRun> {
  if (options.store === undefined || isPath(given)) return loadRun(locateRun(given, options.dir))
  const store = await storeFor(options)
  return loadStoredRun(store, await storedRunId(store, given))
}

export function isPath(given: string | undefined): given is `${string}/${string}` {
  return given !== undefined && (given.includes('/') || given.endsWith('.ndjson'))
}

/** The id that a person means: the one with this prefix, or else the newest. */
export async function storedRunId(store: RunStore, given: string | undefined): Promise<string> {
  const id = given === undefined ? (await store.list())[0] : await store.find(given)
  if (id === undefined) throw new Refusal('no_such_run', `there are no runs in ${store.location}.`)
  return id
}

/** The path of the run that a person means: an id or a prefix of one, a path, or else the newest. */
export function locateRun(given: string | undefined, dir = DEFAULT_DIR): string {
  if (isPath(given)) return path.resolve(given)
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

/** Every place where a run's folder has been, on any machine. */
export function foldersOf(header: Recorded<RunEntry>, records: readonly JournalRecord[]): string[] {
  return settingsHistory(header, records).map(({ dir }) => runFolder(dir, header.id))
}

/** Reads a run from the path of its journal or its folder. */
export async function loadRun(journalOrFolder: string): Promise<LoadedRun> {
  const records = await readLazily(journalOrFolder)
  headerIn(records, journalOrFolder)
  const real = fs.realpathSync(journalOrFolder)
  const folder = fs.statSync(real).isDirectory() ? real : path.dirname(real)
  return loaded(records, folder, valuesIn(folder), statusOf(records, folder))
}

export async function loadStoredRun(store: RunStore, id: string): Promise<LoadedRun> {
  const isHeld = (await store.statusOf(id)) === 'running'
  const records = await store.read(id)
  const folder = runFolder(store.dir, id)
  return loaded(records, folder, await store.valuesOf(id), statusFrom(records, folder, isHeld))
}

function loaded(records: JournalRecord[], folder: string, values: ValueStore, status: Status): LoadedRun {
  const header = headerIn(records, folder)
  const settings = settingsHistory(header, records).at(-1) ?? header
  values.followFolder(foldersOf(header, records), folder)
  return {
    folder,
    header,
    records,
    history: new History(records),
    settings,
    status,
    values,
    read: (json) => values.recorded(json),
  }
}
