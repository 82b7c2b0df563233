// The contract between the runner and the place where runs are kept. test/support/store-contract.js tests it.
import type { EndStatus, Entry, JournalRecord, WarnEntry } from '../state/index.js'
import type { ValueStore } from '../values/index.js'

/** How a run ended, or else where it stands. */
export type Status = EndStatus | 'running' | 'crashed' | 'remote'

/** A collection of runs. Anyone may read a run at any time, and only the holder of its lock may write it. */
export interface RunStore {
  /** Where the runs are, for a message. */
  readonly location: string
  /** The ids of the runs, the one that started last first. */
  list(): Promise<string[]>
  /** The id of the run that has this id, or of the only one whose id begins so. Refuses with `no_such_run`. */
  find(idOrPrefix: string, options?: { exact?: boolean }): Promise<string>
  /** Refuses an id that is not valid (`bad_id`), or that a run already has (`run_exists`). */
  assertFree(id: string): Promise<void>
  /** The records that have been committed so far. */
  read(id: string): Promise<JournalRecord[]>
  statusOf(id: string): Promise<Status>
  /** Locks a new run. It exists from its first commit on. Refuses with `run_exists`, or `locked`. */
  create(id: string): Promise<LockedRun>
  /** Locks a run, and passes each of its records to `take`. It changes none of them. Refuses with `locked`. */
  open(id: string, take: (record: JournalRecord) => void): Promise<LockedRun>
  /** Notes that this is the run which was started last. */
  markLatest(id: string): void
  remove(id: string): Promise<void>
}

/** A run whose lock this process holds. */
export interface LockedRun {
  /** A folder on this machine for the run's other files, such as the logs of its commands. */
  readonly folder: string
  readonly values: ValueStore
  /** What had to be repaired to read the run. */
  readonly warnings: readonly WarnEntry[]
  /** Starts writing after the records that were read. Call it at most once. */
  openJournal(listener: JournalListener): JournalWriter
  /** Adds records to a run that is not being run, all or none. An entry may bring its own time. */
  appendAll(entries: readonly (Entry & { at?: string })[]): Promise<void>
  /** Clears away what a crashed owner left, and otherwise changes nothing. Writing does that too. */
  tidy(): Promise<void>
  /** Keeps the lock for as long as this process lives, and calls back if it is lost all the same. */
  keepAlive(onLost: (error: Error) => void): void
  /** Throws `lock_lost` if another owner has taken over. */
  assertHeld(): void
  release(): void | Promise<void>
}

/** Appends to a run's journal. Records that are appended in the same turn of the event loop share a commit. */
export interface JournalWriter {
  /** Numbers and dates a record, and adds it to the next commit. */
  append(entry: Entry): JournalRecord
  /** Resolves once every record appended so far is durable. Once a commit has failed, so do all that follow. */
  committed(): Promise<void>
  /** Finishes the pending commits. */
  close(): Promise<void>
}

export interface JournalListener {
  onCommit?: (records: JournalRecord[]) => void
  onWarning(warning: WarnEntry): void
}
