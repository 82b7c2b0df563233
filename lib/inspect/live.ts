import fs from 'node:fs'
import path from 'node:path'
import { messageOf, Refusal } from '../errors.js'
import { isSeized, JournalReader, readBytes } from '../journal.js'
import {
  checkRecords,
  headerIn,
  History,
  settingsHistory,
  statusOf,
  valuesIn,
  type JournalRecord,
  type LoadedRun,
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

/** Follows a journal by reading only what is new. If it was truncated or replaced, it is read again into new lists. */
export class LiveJournal {
  private prefix: JournalPrefix
  private latest: Promise<unknown> = Promise.resolve()

  constructor(private readonly file: string) {
    this.prefix = new JournalPrefix(file)
  }

  read(): Promise<LiveRun> {
    const liveRun = this.latest.then(() => this.catchUp())
    this.latest = liveRun.catch(() => undefined)
    return liveRun
  }

  private async catchUp(): Promise<LiveRun> {
    const folder = path.dirname(this.file)
    await this.readMore()
    let status = statusOf(this.prefix.runLevelRecords, folder)
    // A run that ended just after the read also has no lock, so read again before calling it crashed.
    if (status === 'crashed' && (await this.readMore())) status = statusOf(this.prefix.runLevelRecords, folder)
    // A resume holds the lock while it replays, but until it writes, the last process in the journal is the dead one.
    if (status === 'running' && isSeized(this.file)) status = 'crashed'

    const { records, runLevelRecords, stepIds, damage } = this.prefix
    if (damage && records.length === 0) throw damage
    const header = headerIn(records, this.file)
    const values = valuesIn(folder)
    return {
      folder,
      header,
      records,
      runLevelRecords,
      stepIds,
      history: this.prefix.historyWhen(status === 'running'),
      settings: settingsHistory(header, runLevelRecords).at(-1) ?? header,
      status,
      damage: damage && messageOf(damage),
      read: (json) => values.recorded(json),
    }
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

/** The part of one journal that has been read. */
class JournalPrefix {
  readonly records: JournalRecord[] = []
  readonly runLevelRecords: JournalRecord[] = []
  readonly stepIds: string[] = []
  version?: string
  damage?: Error

  private readonly reader: JournalReader
  /** The first bytes of the last line read, used to check that the file is still the same journal. */
  private lastLineStart: Buffer = Buffer.alloc(0)
  private readonly history = new History([])
  private crashedHistory?: History

  constructor(file: string) {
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

  /** A dead process is charged for its time and its reservations. A live one has not settled them yet. */
  historyWhen(isRunning: boolean): History {
    return isRunning || this.history.end ? this.history : (this.crashedHistory ??= new History(this.records))
  }

  private add(record: JournalRecord): void {
    this.records.push(record)
    this.history.apply(record)
    this.crashedHistory = undefined
    if (record.type === 'start' || record.type === 'step') {
      if (this.history.root.steps > this.stepIds.length) this.stepIds.push(record.id)
    } else if (!['attempt', 'charge', 'clock'].includes(record.type)) this.runLevelRecords.push(record)
  }
}
