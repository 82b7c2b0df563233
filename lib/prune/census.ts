// What each run in a store has made and what it relies on, as its journal tells.
import path from 'node:path'
import { Refusal } from '../errors.js'
import { isObject } from '../formats/json.js'
import { refsOf } from '../git/index.js'
import { wholeLinesOf } from '../journal.js'
import { ancestorsOf, isWithin, realPath } from '../paths.js'
import {
  followMove,
  handoffsOf,
  hasJournal,
  headerIn,
  journalOf,
  runFolder,
  settingsHistory,
  statusFrom,
  worktreeOf,
  type JournalRecord,
  type RunStore,
  type Settings,
  type Status,
} from '../run/index.js'

const FORK_RECORD = /^\{"seq":\d+,"type":"fork","at":"[^"]+","run":"([^"]+)"/gm

export interface KnownRun {
  id: string
  status: Status
  tags: Record<string, string>
  sweep?: string
  startedAt: string
  /** The time and the number of its last record. */
  activeAt: string
  lastSeq: number
  hasSnapshots: boolean
  hasClimbed: boolean
  /** The runs that it was forked from, as far as its journal names them. */
  originals: string[]
  /** Whether a machine has sent back commits of its making. */
  wasFetched: boolean
  /** The folders that it has worked in, but for its own worktrees. */
  workspaces: string[]
  worktrees: Worktree[]
  /** The namespaces of its private refs, and of its sweep's. */
  namespaces: string[]
  /** The run folders, worktrees and namespaces that must stay for as long as it does. */
  uses: string[]
}

interface DamagedRun {
  id: string
  why: string
  uses: string[]
}

export interface Worktree {
  folder: string
  /** Where it was made, and so where git has it. The project may have moved since. */
  madeAt: string
}

/** Reads the runs of a store, and after that only those that have changed. */
export class Census {
  private readonly read = new Map<string, { version: string; run: KnownRun }>()

  constructor(readonly store: RunStore) {}

  /** The runs as they are now, newest first. So a fork comes before its original. */
  async take(): Promise<{ runs: KnownRun[]; damaged: DamagedRun[]; users: Users }> {
    const runs: KnownRun[] = []
    const damaged: DamagedRun[] = []
    for (const [id, { version, isHeld }] of await this.store.versions()) {
      try {
        const earlier = this.read.get(id)
        const run =
          earlier?.version === version ? earlier.run : knownRun(this.store.dir, id, await this.store.read(id), isHeld)
        this.read.set(id, { version, run })
        runs.push(run)
      } catch (error) {
        if (!(error instanceof Refusal) || error.code.startsWith('store_')) throw error
        if (error.code !== 'no_such_run') damaged.push({ id, why: error.message, uses: this.originalsOfDamaged(id) })
      }
    }
    runs.sort((a, b) => Date.parse(b.startedAt) - Date.parse(a.startedAt))
    return { runs, damaged, users: new Users(runs, damaged) }
  }

  /** A damaged fork may yet be repaired, so its text is searched for the runs that it came from. */
  private originalsOfDamaged(id: string): string[] {
    const { dir } = this.store
    const originals: string[] = []
    try {
      for (const lines of wholeLinesOf(journalOf(runFolder(dir, id)), 0)) {
        for (const [, run = ''] of lines.toString().matchAll(FORK_RECORD)) originals.push(run)
      }
    } catch {
      // It is in a database, or is another user's.
    }
    return originals.map((run) => realPlace(runFolder(dir, run)))
  }
}

/** Which runs rely on each thing, among those that have not been taken out. */
export class Users {
  private readonly users = new Map<string, Set<string>>()
  private readonly runs: Map<string, KnownRun>

  constructor(runs: readonly KnownRun[], damaged: readonly DamagedRun[]) {
    this.runs = new Map(runs.map((run) => [run.id, run]))
    for (const { id, uses } of [...runs, ...damaged]) {
      for (const thing of uses) this.users.set(thing, (this.users.get(thing) ?? new Set<string>()).add(id))
    }
  }

  /** A run other than this one that relies on the thing, if there is any. */
  other(thing: string, than: KnownRun): string | undefined {
    for (const id of this.users.get(thing) ?? []) if (id !== than.id) return id
    return undefined
  }

  /** The run, its originals, theirs, and so on. */
  lineageOf(run: KnownRun): KnownRun[] {
    const lineage = new Set([run])
    for (const { originals } of lineage) {
      for (const original of originals.flatMap((id) => this.runs.get(id) ?? [])) lineage.add(original)
    }
    return [...lineage]
  }

  takeOut({ id, uses }: KnownRun): void {
    for (const thing of uses) this.users.get(thing)?.delete(id)
  }
}

function knownRun(dir: string, id: string, records: JournalRecord[], isHeld: boolean): KnownRun {
  const folder = runFolder(dir, id)
  const header = headerIn(records, folder)
  const { sweep, tags = {} } = header
  const originals = records.filter((record) => record.type === 'fork').map(({ run }) => run)
  const handoffs = handoffsOf(records)
  const history = settingsHistory(header, records)
  const latest = followMove(history.at(-1) ?? header, dir)

  const names = [
    ...(originals.length > 0 || sweep !== undefined ? [id] : []),
    ...handoffs.map(({ transfer }) => `${id}-${transfer}`),
  ]
  // A folder of runs may hold the user's own worktrees too, so a name alone does not make one the run's.
  const worktrees = [...new Set(names)].flatMap((name): Worktree[] => {
    const madeAt = history.map((settings) => placeAround(settings, name)).find(Boolean)
    return madeAt ? [{ folder: realPlace(worktreeOf(dir, name)), madeAt }] : []
  })
  const workspaces = history
    .filter(({ workspace }) => !worktrees.some(({ madeAt }) => isWithin(madeAt, realPath(workspace))))
    .flatMap((settings) => workspaceHere(settings, dir, id) ?? [])

  const namespaces = [id, ...(sweep === undefined ? [] : [sweep])].map(refsOf)
  const inUse = [latest.workspace, latest.flow].filter((each) => path.isAbsolute(each)).map(realPath)
  const status = statusFrom(records, folder, isHeld)
  return {
    id,
    // A resume has the lock for a while before it writes.
    status: isHeld && status !== 'remote' ? 'running' : status,
    tags,
    sweep,
    startedAt: header.at,
    activeAt: (records.at(-1) ?? header).at,
    lastSeq: records.length,
    hasSnapshots: history.some(({ snapshots }) => snapshots),
    hasClimbed: records.some(isClimbSetup),
    originals,
    wasFetched: handoffs.length > 0,
    workspaces: [...new Set(workspaces)],
    worktrees,
    namespaces,
    uses: [
      ...namespaces,
      ...originals.map((run) => realPlace(runFolder(dir, run))),
      ...inUse.flatMap((each) => [each, ...ancestorsOf(each)]),
    ],
  }
}

function isClimbSetup({ name, output }: JournalRecord): boolean {
  return name === 'setup' && isObject(output) && 'commit' in output && 'metric' in output
}

/** The worktree of this name, if the workspace was in it. */
function placeAround({ dir, workspace }: Settings, name: string): string | undefined {
  const place = realPlace(worktreeOf(dir, name))
  return isWithin(place, realPath(workspace)) ? place : undefined
}

/** If the runs were copied here, a workspace that did not come with them is still the original's. */
function workspaceHere(settings: Settings, dir: string, id: string): string | undefined {
  const { workspace } = followMove(settings, dir)
  const isCopy = realPath(settings.dir) !== realPath(dir) && hasJournal(runFolder(settings.dir, id))
  return isCopy && workspace === settings.workspace ? undefined : workspace
}

/** Resolves the links on the way to a folder. If the folder itself has become a link, its target is not the run's. */
export function realPlace(folder: string): string {
  return path.join(realPath(path.dirname(folder)), path.basename(folder))
}
