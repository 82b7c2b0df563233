// The contract between the runner and the place where runs are kept. test/support/store-contract.js tests it.
import type { BudgetJournal, BudgetRecord } from '../../envelope.js'
import type { Json } from '../../formats/json.js'
import type { EndStatus, Entry, JournalRecord, WarnEntry } from '../state/index.js'
import type { ValueStore } from '../values/index.js'

/** How a run ended, or else where it stands. */
export type Status = EndStatus | 'running' | 'crashed' | 'remote'

/** Where runs are kept. */
export interface StoreOptions {
  /** The folder that holds `runs`. Default: `.stepbook` in the current folder. */
  dir?: string
  /** A PostgreSQL URL, to keep runs there instead. `dir` then holds only the files that they leave on this machine. */
  store?: string
}

/** A collection of runs. Anyone may read a run at any time, and only the holder of its lock may write it. */
export interface RunStore {
  /** Where the runs are, for a message. */
  readonly location: string
  /** Set for a database. It may hold a password, so it is never shown. */
  readonly url?: string
  /** The folder on this machine that holds `runs`. */
  readonly dir: string
  /** The ids of the runs, in no order. Some of them may be damaged. */
  ids(): Promise<string[]>
  /** The ids of the runs, the one that started last first. */
  list(): Promise<string[]>
  /** For each run: a text that changes whenever the run does, and whether it has a live owner. */
  versions(): Promise<Map<string, { version: string; isHeld: boolean }>>
  /** The id of the run that has this id, or of the only one whose id begins so. Refuses with `no_such_run`. */
  find(idOrPrefix: string, options?: { exact?: boolean }): Promise<string>
  /** Refuses an id that is not valid (`bad_id`), or that a run already has (`run_exists`). */
  assertFree(id: string): Promise<void>
  /** The records that have been committed so far, after this many. */
  read(id: string, after?: number): Promise<JournalRecord[]>
  /** The values of the records that have been read. What an earlier call has fetched is not fetched again. */
  valuesOf(id: string, earlier?: ValueStore): Promise<ValueStore>
  /** Its status with all of its records, or with just the first and the last if those tell how it stands. */
  outlineOf(id: string): Promise<{ records: JournalRecord[]; status: Status }>
  statusOf(id: string): Promise<Status>
  /** The token of the run's live owner, if it has one. */
  ownerOf(id: string): Promise<string | undefined>
  inboxOf(id: string): Inbox
  /** Locks a new run. It exists from its first commit on. Refuses with `run_exists`, or `locked`. */
  create(id: string): Promise<LockedRun>
  /** Locks a run, and passes each of its records to `take`. It changes none of them. Refuses with `locked`. */
  open(id: string, take: (record: JournalRecord) => void): Promise<LockedRun>
  /** Notes that this is the run which was started last. */
  markLatest(id: string): void
  /** The run goes whole or not at all, even if this process is killed. Its lock may be held, and released afterwards. */
  remove(id: string): Promise<void>
  /** The journal of a shared budget for one period. */
  budget(name: string, period: string): BudgetJournal
  /** The last record of each shared budget in each of these periods. */
  budgetsIn(periods: readonly string[]): Promise<BudgetRecord[]>
  /**
   * Calls `visit` with each run that may need a worker: it is due, something has come to its inbox, or its owner has
   * died. Resolves once the signal is aborted and the visits in progress have ended.
   */
  work(
    visit: (id: string) => Promise<NextVisit>,
    options: { concurrency: number; signal: AbortSignal; onFault(error: unknown): void },
  ): Promise<void>
}

/**
 * When a run next needs a worker, if nothing comes to its inbox first: at a time in milliseconds, `never`, when the
 * process that has it is done (`busy`), or now, but not this worker (`elsewhere`).
 */
export type NextVisit = number | 'never' | 'busy' | 'elsewhere'

/** A value as the journal holds it, or a line that a person typed, to be read as its receiver's schema asks. */
export type Content = { value: Json } | { text: string }

/** What someone has left for a run's owner. `id` is the sender's key, if it gave one. */
export type InboxItem = { id: string; at: string } & (
  | ({ type: 'message'; name: string } & Content)
  | ({ type: 'answer'; step: string } & Content)
  | { type: 'cancel' | 'interrupt' }
)

/** Anyone may add to a run's inbox. Its owner removes an item once the journal has it. */
export interface Inbox {
  /** Resolves once the item is durable. It does nothing if an item with that id is there already. */
  add(item: InboxItem): Promise<void>
  /** How many items there are. */
  count(): Promise<number>
  /** The items in the order in which they were added. It never skips one to show a later one. */
  list(): Promise<InboxItem[]>
}

/** An inbox as its run's owner has it. */
export interface OwnInbox {
  /** At least the items that came before this owner's latest commit, or before `watch` last called back. */
  list(): Promise<InboxItem[]>
  remove(id: string): Promise<void>
  /** Calls back when something may have been added. Until `hurry` is called, that can take a moment. */
  watch(onChange: () => void): { hurry(): void; close(): void }
}

/** A run whose lock this process holds. */
export interface LockedRun {
  /** A folder on this machine for the run's other files, such as the logs of its commands. It may not exist yet. */
  readonly folder: string
  readonly values: ValueStore
  readonly inbox: OwnInbox
  /** Where the run was last written from, if that is not where this process keeps its files. */
  readonly previousMachine?: string
  /** Tells this owner from every other. */
  readonly token: string
  /** Whether the owner before this one died with the lock. */
  readonly wasAbandoned: boolean
  /** What had to be repaired to read the run. */
  readonly warnings: readonly WarnEntry[]
  /** Makes `folder`, if it is not there. */
  createFolder(): void
  /** Starts writing after the records that were read. Call it at most once. */
  openJournal(listener: JournalListener): JournalWriter
  /** Adds records to a run that is not being run, all or none. An entry may bring its own time. */
  appendAll(entries: readonly (Entry & { at?: string })[]): Promise<void>
  /** Clears away what a crashed owner left, and otherwise changes nothing. Writing does that too. */
  tidy(): Promise<void>
  /**
   * Keeps the lock for as long as this process lives, and calls back if it is lost all the same. `onInDoubt` is called when
   * the store has been out of reach for so long that another owner could take over.
   */
  keepAlive(onLost: (error: Error) => void, onInDoubt?: (error: Error) => void): void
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
