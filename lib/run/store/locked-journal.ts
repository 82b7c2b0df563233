import path from 'node:path'
import { stamp, type Entry, type JournalRecord } from '../state/index.js'
import type { ValueStore } from '../values/index.js'
import { LockedFolder } from './locked-folder.js'
import { readerOf, recordsOfSync } from './read.js'

/** A run that is locked but not being run, with all of its records: for moving it to another machine, or adding to it. */
export class LockedJournal {
  private constructor(
    private readonly locked: LockedFolder,
    public records: JournalRecord[],
  ) {}

  /** Does some work under the run's lock. It is refused if another process holds that. */
  static async hold<Result>(
    folder: string,
    work: (journal: LockedJournal) => Result | Promise<Result>,
  ): Promise<Result> {
    const records: JournalRecord[] = []
    const locked = await LockedFolder.open(folder, (record) => records.push(record))
    // A lost lock shows at the next write.
    locked.keepAlive(() => undefined)
    try {
      await locked.repair()
      return await work(new LockedJournal(locked, records))
    } finally {
      locked.release()
    }
  }

  get id(): string {
    return path.basename(this.folder)
  }

  get folder(): string {
    return this.locked.folder
  }

  get values(): ValueStore {
    return this.locked.values
  }

  /** The length of the journal. */
  get bytes(): number {
    return this.locked.bytes
  }

  /** The journal as it would be with these records after it. */
  contentWith(added: Iterable<JournalRecord>): Iterable<Buffer> {
    return this.locked.contentWith(added)
  }

  /** Adds records, all or none. An entry may bring its own time. */
  append(...entries: (Entry & { at?: string })[]): void {
    this.replace(this.contentWith(stamp(entries, this.records.length)))
  }

  /** Puts a journal that continues this one in its place. */
  replace(content: Iterable<Buffer>): void {
    this.locked.replace(content)
    this.records = recordsOfSync(readerOf(this.folder, true))
  }
}
