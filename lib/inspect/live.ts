import fs from 'node:fs'
import path from 'node:path'
import { messageOf, Refusal } from '../errors.js'
import { isSeized, JournalReader, readBytes } from '../journal.js'
import {
  checkRecords,
  foldersOf,
  headerIn,
  History,
  journalOf,
  runFolder,
  settingsHistory,
  statusFrom,
  statusOf,
  valuesIn,
  type JournalRecord,
  type LoadedRun,
  type RunStore,
  type Status,
  type ValueStore,
} from '../run/index.js'

/** Enough of a line to hold its `seq`, `type` and `at`. */
const LINE_START_BYTES = 96

/** A loaded run whose journal may still be growing. Later reads extend its lists and its history in place. */
export interface LiveRun extends LoadedRun {
  /** The records that are about the run, and not about one step. */
  runLevelRecords: JournalRecord[]
  /** In the order of their first records. */
  stepIds: string[]
  /** Why the journal could not be read further. */
  damage?: string
}

/** Follows a run by reading only what is new. */
export abstract class Follower {
  private latest: Promise<unknown> = Promise.resolve()

  read(): Promise<LiveRun> {
    const liveRun = this.latest.then(() => this.catchUp())
    this.latest = liveRun.catch(() => undefined)
    return liveRun
  }

  protected abstract catchUp(): Promise<LiveRun>
}

/** Follows a run in a store whose records never change, such as a database. */
export class LiveStoredRun extends Follower {
  private readonly fold = new Fold()
  private values?: ValueStore

  constructor(
    private readonly store: RunStore,
    private readonly id: string,
  ) {
    super()
  }

  protected async catchUp(): Promise<LiveRun> {
    const { store, id, fold } = this
    const isHeld = (await store.statusOf(id)) === 'running'
    const added = await store.read(id, fold.records.length)
    if (added.length > 0 || !this.values) this.values = await store.valuesOf(id, this.values)
    for (const record of added) fold.add(record)
    const folder = runFolder(store.dir, id)
    return fold.toRun(folder, statusFrom(fold.runLevelRecords, folder, isHeld), this.values)
  }
}

/** Follows a journal's file. If that was truncated or replaced, it is read again into new lists. */
export class LiveJournal extends Follower {
  private prefix: JournalPrefix

  constructor(private readonly file: string) {
    super()
    this.prefix = new JournalPrefix(file)
  }

  protected async catchUp(): Promise<LiveRun> {
    const folder = path.dirname(this.file)
    await this.readMore()
    let status = statusOf(this.prefix.runLevelRecords, folder)
    // A run that ended just after the read also has no lock, so read again before calling it crashed.
    if (status === 'crashed' && (await this.readMore())) status = statusOf(this.prefix.runLevelRecords, folder)
    // A resume holds the lock while it replays, but until it writes, the last process in the journal is the dead one.
    if (status === 'running' && isSeized(this.file)) status = 'crashed'

    const { records, damage } = this.prefix
    if (damage && records.length === 0) throw damage
    return { ...this.prefix.toRun(folder, status, valuesIn(folder)), damage: damage && messageOf(damage) }
  }

  /** Returns whether the file has changed. */
  private async readMore(): Promise<boolean> {
    const { size, mtimeMs } = await fs.promises.stat(this.file)
    const version = `${size} ${mtimeMs}`
    if (version === this.prefix.version) return false
    const prefix = this.prefix.matchesFile() ? this.prefix : new JournalPrefix(this.file)
    await prefix.readMore()
    this.prefix = Object.assign(prefix, { version })
    return true
  }
}

/** The records that have been read, with what follows from them. */
class Fold {
  readonly records: JournalRecord[] = []
  readonly runLevelRecords: JournalRecord[] = []
  private readonly stepIds: string[] = []
  private readonly history = new History([])
  private crashedHistory?: History

  add(record: JournalRecord): void {
    this.records.push(record)
    this.history.apply(record)
    this.crashedHistory = undefined
    if (record.type === 'start' || record.type === 'step') {
      if (this.history.root.steps > this.stepIds.length) this.stepIds.push(record.id)
    } else if (!['attempt', 'charge', 'clock', 'race'].includes(record.type)) this.runLevelRecords.push(record)
  }

  toRun(folder: string, status: Status, values: ValueStore): LiveRun {
    const { records, runLevelRecords, stepIds } = this
    const header = headerIn(records, journalOf(folder))
    const settings = settingsHistory(header, runLevelRecords).at(-1) ?? header
    values.followFolder(foldersOf(header, runLevelRecords), folder)
    // A dead process is charged for its time and its reservations. A live one has not settled them yet.
    const history =
      status === 'running' || this.history.end ? this.history : (this.crashedHistory ??= new History(records))
    return {
      folder,
      header,
      records,
      runLevelRecords,
      stepIds,
      history,
      settings,
      status,
      values,
      read: (json) => values.recorded(json),
    }
  }
}

/** The part of one journal that has been read. */
class JournalPrefix extends Fold {
  version?: string
  damage?: Error

  private readonly reader: JournalReader
  /** The first bytes of the last line read, used to check that the file is still the same journal. */
  private lastLineStart: Buffer = Buffer.alloc(0)

  constructor(file: string) {
    super()
    this.reader = new JournalReader(file, { lazy: true })
  }

  matchesFile(): boolean {
    const { file, position } = this.reader
    return (
      !this.damage && fs.statSync(file).size >= position.bytes && this.lastLineStart.equals(this.readLastLineStart())
    )
  }

  async readMore(): Promise<void> {
    const { reader } = this
    try {
      for await (const batch of reader.batches()) {
        for (const record of batch) for (const checked of checkRecords([record], reader.file)) this.add(checked)
      }
      reader.assertUndamaged()
    } catch (error) {
      if (!(error instanceof Refusal)) throw error
      this.damage = error
    }
    this.lastLineStart = this.readLastLineStart()
  }

  private readLastLineStart(): Buffer {
    const { file, lastLineAt, position } = this.reader
    return readBytes(file, lastLineAt, Math.min(LINE_START_BYTES, position.bytes - lastLineAt))
  }
}
