import path from 'node:path'
import { chunksOf, piecesOf, settle, writeDurably } from '../../journal.js'
import type { Entry, JournalRecord } from '../state/index.js'
import { journalOf } from './layout.js'
import { Lock } from './lock.js'
import { readerOf, recordsOfSync, recoverRun } from './read.js'

/** A run that is held still without being run, so that it can be moved, or have something said of it. */
export class LockedJournal {
  private constructor(
    readonly folder: string,
    private readonly lock: Lock,
    public records: JournalRecord[],
    /** How many bytes of the journal those take. */
    public bytes: number,
  ) {}

  /** Does some work under the run's lock. It is refused if a process has the run. */
  static async hold<Result>(
    folder: string,
    work: (journal: LockedJournal) => Result | Promise<Result>,
  ): Promise<Result> {
    const lock = await Lock.acquire(folder)
    // A lost lock shows at the next write.
    lock.keepAlive(() => undefined)
    try {
      const records: JournalRecord[] = []
      const recovered = await recoverRun(folder, lock, (record) => records.push(record))
      await settle(journalOf(folder), lock, recovered)
      return await work(new LockedJournal(folder, lock, records, recovered.end.bytes))
    } finally {
      lock.release()
    }
  }

  get id(): string {
    return path.basename(this.folder)
  }

  /** The journal as it would be with these records after it. */
  *contentWith(added: readonly JournalRecord[]): Generator<Buffer> {
    yield* chunksOf(journalOf(this.folder), this.bytes)
    yield* piecesOf(added)
  }

  /** Adds records, all or none. An entry may bring its own time. */
  append(...entries: (Entry & { at?: string })[]): void {
    this.replace(this.contentWith(stamp(entries, this.records.length)))
  }

  /** Puts a journal that goes on from this one in its place. */
  replace(content: Iterable<Buffer>): void {
    this.lock.assertHeld()
    writeDurably(journalOf(this.folder), content)
    const reader = readerOf(this.folder, true)
    this.records = recordsOfSync(reader)
    this.bytes = reader.position.bytes
  }
}

/** Entries as the records that follow record number `after`. */
export function stamp(entries: readonly (Entry & { at?: string })[], after: number): JournalRecord[] {
  const at = new Date().toISOString()
  return entries.map((entry, index) => ({ ...{ seq: after + index + 1, type: entry.type, at }, ...entry }))
}
