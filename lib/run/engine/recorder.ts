import type { Json } from '../../formats/json.js'
import { never } from '../../timers.js'
import type { Entry, History, JournalRecord, WarnEntry } from '../state/index.js'
import type { JournalWriter, LockedRun } from '../store/index.js'
import type { Encoded } from '../values/index.js'
import type { Stopwatch } from './caps.js'
import type { Scope } from './scope.js'
import { StartBuffer } from './start-buffer.js'

interface RecorderListener {
  isReplaying(): boolean
  /** Whether work is in flight that must not go on beside another owner's. */
  mustBeOnlyOwner(): boolean
  onRecord(record: JournalRecord): void
  /** A write has failed. Nothing more will be written, and nothing that waits for a write continues. */
  onFault(error: unknown): void
}

/**
 * The engine's side of the journal. It writes nothing until there is something new to record, so that a resume which
 * is refused leaves the run as it was. It never throws: a failed write stops the run.
 */
export class Recorder {
  readonly starts: StartBuffer
  /** The `seq` of the latest result in the journal, and of the latest that has been returned to the flow. */
  latestResult: number
  latestReturned = 0

  private journal?: JournalWriter
  private fault?: { error: unknown }
  private isClosed = false
  private resolveClosed?: () => void
  readonly closed = new Promise<void>((resolve) => (this.resolveClosed = resolve))
  /** The latest commit, and a promise that resolves with it and never rejects. */
  private commit?: Promise<void>
  private committed: Promise<void> = Promise.resolve()

  constructor(
    private readonly locked: LockedRun,
    private readonly history: History,
    /** Records that wait for the journal to be opened. */
    private readonly held: Entry[],
    private readonly stopwatch: Stopwatch,
    private readonly listener: RecorderListener,
  ) {
    this.latestResult = history.latestResult
    this.starts = new StartBuffer(
      (scope, entry) => this.writeFor(scope, entry),
      () => !listener.isReplaying(),
    )
    locked.keepAlive(
      (error) => this.fail(error),
      (error) => listener.mustBeOnlyOwner() && this.fail(error),
    )
  }

  get hasWritten(): boolean {
    return this.journal !== undefined
  }

  /** Opens the journal, and resolves once the records that were held back are on disk. */
  open(): Promise<void> {
    if (this.journal || !this.isWritable) return this.durable()
    try {
      this.journal = this.locked.openJournal({
        onCommit: (records) => records.forEach((record) => this.listener.onRecord(record)),
        onWarning: (warning) => this.warn(warning),
      })
    } catch (error) {
      this.fail(error)
    }
    for (const entry of this.held.splice(0)) this.write(entry)
    return this.durable()
  }

  write(entry: Entry): JournalRecord | undefined {
    if (!this.journal) void this.open()
    if (!this.journal || !this.isWritable) return undefined
    const clock = entry.type === 'run' || entry.type === 'resume' ? undefined : this.stopwatch.beforeRecord()
    if (clock && entry.type !== 'clock') this.journal.append(clock)
    const record = this.journal.append(entry)
    const commit = this.journal.committed()
    if (commit !== this.commit) {
      this.commit = commit
      this.committed = commit.catch((error: unknown) => {
        this.fail(error)
        return never()
      })
    }
    return record
  }

  /** Writes a record of a step. It goes into the history too if a retry may look for it. */
  writeFor(scope: Scope, entry: Entry): void {
    const record = this.write(entry)
    if (record?.type === 'step') this.latestResult = record.seq
    if (record && scope.inherited.mayRepeat) this.history.apply(record)
  }

  /** A warning alone is no reason to start writing. */
  warn(entry: WarnEntry): void {
    if (this.journal) this.write(entry)
    else this.held.push(entry)
  }

  /** Saves the large parts of a value, and returns the JSON for its record. */
  store(value: Encoded): Json {
    if (!value.files || !this.isWritable) return value.json
    try {
      this.locked.assertHeld()
      this.locked.values.save(value)
    } catch (error) {
      this.fail(error)
    }
    return value.json
  }

  /** Resolves once all that has been written is on disk, and never if it cannot be. */
  durable(): Promise<void> {
    return this.isWritable ? this.committed : never()
  }

  /** Like `durable`, but resolves with false if a write has failed. */
  async isDurable(): Promise<boolean> {
    await this.commit?.catch(() => undefined)
    return this.isWritable
  }

  /** Finishes writing. Throws if any write has failed. */
  async close(): Promise<void> {
    this.isClosed = true
    this.resolveClosed?.()
    await this.journal?.close().catch((error: unknown) => (this.fault ??= { error }))
    if (this.fault) throw this.fault.error
  }

  private get isWritable(): boolean {
    return !this.fault && !this.isClosed
  }

  private fail(error: unknown): void {
    if (this.fault) return
    this.fault = { error }
    this.listener.onFault(error)
  }
}
