import fs from 'node:fs'
import path from 'node:path'
import { messageOf } from '../errors.js'
import { damaged } from '../journal.js'
import { parseRecords } from '../journal/parse.js'
import { isSeized } from '../journal/twins.js'
import { History } from '../run/history.js'
import type { Recording } from '../run/recording.js'
import { checkRecords, headerIn } from '../run/read.js'
import type { JournalRecord } from '../run/records.js'
import { settingsHistory } from '../run/settings.js'
import { statusOf } from '../run/status.js'
import { ValueStore } from '../run/values.js'

const CHUNK_BYTES = 1 << 20
/** Enough of a line to hold its `seq`, `type` and `at`. */
const MARK_BYTES = 96

/** A run as far as it has been read. Its lists and its history go on growing. */
export interface Reading extends Recording {
  /** The records that are about the run, and not about one step. */
  landmarks: JournalRecord[]
  /** In the order of their first records. */
  stepIds: string[]
  /** Why the journal could not be read further. */
  damage?: string
}

/** Keeps up with a journal by reading only what is new. One that was cut or replaced is read again, into new lists. */
export class LiveJournal {
  private part = new Part()
  private latest: Promise<unknown> = Promise.resolve()

  constructor(private readonly file: string) {}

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
    const values = new ValueStore(folder)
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

  /** Gives whether the file has changed. It is opened anew each time, since every commit replaces it. */
  private async readOn(): Promise<boolean> {
    const handle = await fs.promises.open(this.file)
    try {
      const { size, mtimeMs } = await handle.stat()
      const version = `${size} ${mtimeMs}`
      if (version === this.part.version) return false
      const bytesAt = async (position: number, length: number): Promise<Buffer> => {
        const { buffer, bytesRead } = await handle.read(Buffer.allocUnsafe(length), 0, length, position)
        return buffer.subarray(0, bytesRead)
      }
      const { length, mark, damage } = this.part
      const isSame = !damage && size >= length && mark.bytes.equals(await bytesAt(mark.at, mark.bytes.length))
      const part = isSame ? this.part : new Part()

      for (let wanted = CHUNK_BYTES; part.length < size && !part.damage;) {
        const left = size - part.length
        const bytes = await bytesAt(part.length, Math.min(wanted, left))
        const lines = bytes.subarray(0, bytes.lastIndexOf('\n') + 1)
        if (lines.length > 0) part.take(lines, this.file)
        else if (wanted < left) wanted *= 2
        // A last line that is a whole record counts, though an editor has taken its newline. A torn one does not.
        else if (parseRecords(bytes, part.records.length).records.length === 0) break
        else part.take(Buffer.concat([bytes, Buffer.from('\n')]), this.file)
      }
      this.part = Object.assign(part, { version })
      return true
    } finally {
      await handle.close()
    }
  }
}

/** The part of one journal that has been read. */
class Part {
  readonly records: JournalRecord[] = []
  readonly landmarks: JournalRecord[] = []
  readonly stepIds: string[] = []
  length = 0
  version?: string
  /** How its last line begins, by which the same journal is known again. */
  mark = { at: 0, bytes: Buffer.alloc(0) }
  damage?: Error

  private readonly history = new History([])
  private settled?: History

  take(lines: Buffer, file: string): void {
    const { records, damage } = parseRecords(lines, this.records.length)
    try {
      for (const record of records) for (const checked of checkRecords([record], file)) this.add(checked)
      if (damage) throw damaged(file, this.records.length + 1, damage)
    } catch (error) {
      if (!(error instanceof Error)) throw error
      this.damage = error
    }
    const last = lines.lastIndexOf('\n', -2) + 1
    this.mark = { at: this.length + last, bytes: Buffer.from(lines.subarray(last, last + MARK_BYTES)) }
    this.length += lines.length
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
    } else if (record.type !== 'attempt') this.landmarks.push(record)
  }
}
