import path from 'node:path'
import type { Json } from '../../formats/json.js'
import { Journal, type Owner, type Recovered } from '../../journal.js'
import { never } from '../../timers.js'
import { JOURNAL_FILE, type Entry, type JournalRecord, type WarnEntry } from '../state/index.js'
import type { ValueStore } from '../store/index.js'
import type { Encoded } from '../values/index.js'

const OVERWRITTEN = 'Another program wrote to the journal while the run was going. What it wrote has been undone.'

interface RecorderListener {
  /** Returns any record that must come just before the next. */
  beforeWrite(): Entry | undefined
  onRecord(record: JournalRecord): void
  /** A write has failed. Nothing more will be written, and nothing that waits for a write goes on. */
  onFault(error: unknown): void
}

/**
 * The runner's side of the journal. It writes nothing until there is something new to say, so that a resume which is
 * refused leaves the run as it was. It never throws: a failed write stops the run.
 */
export class Recorder {
  private journal?: Journal<Entry>
  private fault?: { error: unknown }
  private closed = false
  private watched?: Promise<void>
  private safely: Promise<void> = Promise.resolve()

  constructor(
    private readonly folder: string,
    private readonly owner: Owner,
    private readonly recovered: Recovered,
    private readonly values: ValueStore,
    /** The first records to write: `run` or `resume`, and any warnings. */
    private readonly held: Entry[],
    private readonly listener: RecorderListener,
  ) {}

  get hasWritten(): boolean {
    return this.journal !== undefined
  }

  /** Writes the records that were held back. */
  open(): void {
    if (this.journal || this.fault || this.closed) return
    try {
      this.journal = new Journal<Entry>(path.join(this.folder, JOURNAL_FILE), this.owner, this.recovered, {
        onCommit: (records) => records.forEach((record) => this.listener.onRecord(record as JournalRecord)),
        onRestore: () => this.warn({ type: 'warn', code: 'journal_restored', message: OVERWRITTEN }),
      })
    } catch (error) {
      return this.fail(error)
    }
    if (this.journal.rewrites) {
      const message = 'This file system has no hard links, so each commit rewrites the whole journal, ever more slowly.'
      this.held.push({ type: 'warn', code: 'no_hard_links', message })
    }
    for (const entry of this.held.splice(0)) this.write(entry)
  }

  write(entry: Entry): JournalRecord | undefined {
    this.open()
    if (!this.journal || this.fault || this.closed) return undefined
    const earlier = entry.type === 'run' || entry.type === 'resume' ? undefined : this.listener.beforeWrite()
    if (earlier && entry.type !== earlier.type) this.journal.append(earlier)
    const record = this.journal.append(entry) as JournalRecord
    const committed = this.journal.committed()
    if (committed !== this.watched) {
      this.watched = committed
      this.safely = committed.catch((error: unknown) => {
        this.fail(error)
        return never()
      })
    }
    return record
  }

  /** A warning alone is no reason to start writing. */
  warn(entry: WarnEntry): void {
    if (this.journal) this.write(entry)
    else this.held.push(entry)
  }

  /** Saves the files of a value, and gives the JSON for its record. */
  store(value: Encoded): Json {
    if (!value.files || this.fault || this.closed) return value.json
    try {
      this.owner.assertHeld()
      this.values.save(value)
    } catch (error) {
      this.fail(error)
    }
    return value.json
  }

  /** Resolves once all that has been written is on disk, and never if it cannot be. */
  durable(): Promise<void> {
    return this.fault || this.closed ? never() : this.safely
  }

  fail(error: unknown): void {
    if (this.fault) return
    this.fault = { error }
    this.listener.onFault(error)
  }

  /** Finishes writing. Throws if any write has failed. */
  async close(): Promise<void> {
    this.closed = true
    await this.journal?.close().catch((error: unknown) => (this.fault ??= { error }))
    if (this.fault) throw this.fault.error
  }
}
