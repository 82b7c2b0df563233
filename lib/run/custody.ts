import path from 'node:path'
import { Journal, linesOf, recover, writeDurably } from '../journal.js'
import { journalOf } from './folder.js'
import { Lock } from './lock.js'
import { checkRecords } from './read.js'
import type { Entry, JournalRecord } from './records.js'

/** A run that is held still without being run, so that it can be moved, or have something said of it. */
export class Custody {
  private constructor(
    readonly folder: string,
    private readonly lock: Lock,
    public records: JournalRecord[],
    /** The bytes of those records. */
    public content: Buffer,
  ) {}

  /** Does some work under the run's lock. It is refused if a process has the run. */
  static async of<Result>(folder: string, work: (custody: Custody) => Result | Promise<Result>): Promise<Result> {
    const lock = await Lock.acquire(folder)
    // A lost lock shows at the next write.
    lock.keepAlive(() => undefined)
    try {
      const file = journalOf(folder)
      const recovered = recover(file, lock.token)
      const records = checkRecords(recovered.records, file)
      await Journal.tidy(file, lock, recovered)
      return await work(new Custody(folder, lock, records, recovered.content))
    } finally {
      lock.release()
    }
  }

  get id(): string {
    return path.basename(this.folder)
  }

  /** Adds records, all or none. An entry may bring its own time. */
  append(...entries: (Entry & { at?: string })[]): void {
    const added = stamp(entries, this.records.length)
    this.replace(Buffer.concat([this.content, linesOf(added)]), [...this.records, ...added])
  }

  /** Puts another copy of the journal in the place of this one. */
  replace(content: Buffer, records: JournalRecord[]): void {
    this.lock.assertHeld()
    writeDurably(journalOf(this.folder), content)
    this.content = content
    this.records = records
  }
}

/** Entries as the records that follow record number `after`. */
export function stamp(entries: readonly (Entry & { at?: string })[], after: number): JournalRecord[] {
  const at = new Date().toISOString()
  return entries.map((entry, index) => ({ ...{ seq: after + index + 1, type: entry.type, at }, ...entry }))
}
