import fs from 'node:fs'
import path from 'node:path'
import { messageOf, Refusal } from '../errors.js'
import { JournalReader, readBytes } from '../journal.js'
import { isSeized } from '../journal/twins.js'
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
const MARK_BYTES = 96

/** A run as far as it has been read. Its lists and its history go on growing. */
export interface Reading extends LoadedRun {
  /** The records that are about the run, and not about one step. */
  landmarks: JournalRecord[]
  /** In the order of their first records. */
  stepIds: string[]
  /** Why the journal could not be read further. */
  damage?: string
}

/** Keeps up with a journal by reading only what is new. One that was cut or replaced is read again, into new lists. */
export class LiveJournal {
  private part: Part
  private latest: Promise<unknown> = Promise.resolve()

  constructor(private readonly file: string) {
    this.part = new Part(file)
  }

  read(): Promise<Reading> {
    const reading = this.latest.then(() => this.catchUp())
    this.latest = reading.catch(() => undefined)
    return reading
  }

  private async catchUp(): Promise<Reading> {
    const folder = path.dirname(this.file)
    await this.readOn()
    let status = statusOf(this.part.landmarks, folder)
    // A run that ended just after the reading has left no lock either.
    if (status === 'crashed' && (await this.readOn())) status = statusOf(this.part.landmarks, folder)
    // A resume holds the lock while it replays, but until it writes, the last process in the journal is the dead one.
    if (status === 'running' && isSeized(this.file)) status = 'crashed'

    const { records, landmarks, stepIds, damage } = this.part
    if (damage && records.length === 0) throw damage
    const header = headerIn(records, this.file)
    const values = valuesIn(folder)
    return {
      folder,
      header,
      records,
      landmarks,
      stepIds,
      history: this.part.historyWhen(status === 'running'),
      settings: settingsHistory(header, landmarks).at(-1) ?? header,
      status,
      damage: damage && messageOf(damage),
      read: (json) => values.recorded(json),
    }
  }

  /** Returns whether the file has changed. */
  private async readOn(): Promise<boolean> {
    const { size, mtimeMs } = await fs.promises.stat(this.file)
    const version = `${size} ${mtimeMs}`
    if (version === this.part.version) return false
    const part = this.part.isStillThere() ? this.part : new Part(this.file)
    await part.readOn()
    this.part = Object.assign(part, { version })
    return true
  }
}

/** The part of one journal that has been read. */
class Part {
  readonly records: JournalRecord[] = []
  readonly landmarks: JournalRecord[] = []
  readonly stepIds: string[] = []
  version?: string
  damage?: Error

  private readonly reader: JournalReader
  /** How its last line begins, by which the same journal is known again. */
  private mark: Buffer = Buffer.alloc(0)
  private readonly history = new History([])
  private settled?: History

  constructor(file: string) {
    this.reader = new JournalReader(file, { lazy: true })
  }

  isStillThere(): boolean {
    const { file, position } = this.reader
    return !this.damage && fs.statSync(file).size >= position.bytes && this.mark.equals(this.currentMark())
  }

  async readOn(): Promise<void> {
    const { reader } = this
    try {
      for await (const batch of reader.batches()) {
        for (const record of batch) for (const checked of checkRecords([record], reader.file)) this.add(checked)
      }
      reader.assertSound()
    } catch (error) {
      if (!(error instanceof Refusal)) throw error
      this.damage = error
    }
    this.mark = this.currentMark()
  }

  private currentMark(): Buffer {
    const { file, lastLineAt, position } = this.reader
    return readBytes(file, lastLineAt, Math.min(MARK_BYTES, position.bytes - lastLineAt))
  }

  /** A process that died is charged its time and what it had reserved. One that lives has yet to settle them. */
  historyWhen(isRunning: boolean): History {
    return isRunning || this.history.end ? this.history : (this.settled ??= new History(this.records))
  }

  private add(record: JournalRecord): void {
    this.records.push(record)
    this.history.apply(record)
    this.settled = undefined
    if (record.type === 'start' || record.type === 'step') {
      if (this.history.root.steps > this.stepIds.length) this.stepIds.push(record.id)
    } else if (record.type !== 'attempt' && record.type !== 'clock') this.landmarks.push(record)
  }
}
