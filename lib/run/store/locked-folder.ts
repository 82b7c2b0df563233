import {
  chunksOf,
  Journal,
  serializeRecords,
  recover,
  applyRecovery,
  writeDurably,
  type Recovered,
  type Stamped,
} from '../../journal.js'
import { stamp, type Entry, type JournalRecord, type WarnEntry } from '../state/index.js'
import type { ValueStore } from '../values/index.js'
import { FolderInbox } from './folder-inbox.js'
import { noteChange } from './folder-queue.js'
import { journalOf } from './layout.js'
import { Lock } from './lock.js'
import { checkRecords, readFailure } from './read.js'
import type { JournalListener, JournalWriter, LockedRun } from './run-store.js'
import { valuesIn } from './value-files.js'

const WARNINGS = {
  torn: ['torn_line', 'The last line of the journal was torn by a crash, and was dropped.'],
  damaged: ['journal_restored', 'The journal was damaged, and was restored from its twin.'],
  overwritten: [
    'journal_restored',
    'Another program wrote to the journal while the run was going. What it wrote has been undone.',
  ],
  rewrites: [
    'no_hard_links',
    'This file system has no hard links, so each commit rewrites the whole journal, ever more slowly.',
  ],
} as const

/** A run's folder, while this process holds its lock. Every write to a journal goes through this. */
export class LockedFolder implements LockedRun {
  readonly values: ValueStore
  readonly inbox: FolderInbox
  readonly warnings: WarnEntry[]
  private readonly file: string
  private hasWritten = false

  private constructor(
    readonly folder: string,
    private readonly lock: Lock,
    private recovered: Recovered,
  ) {
    this.file = journalOf(folder)
    this.values = valuesIn(folder)
    this.inbox = new FolderInbox(folder)
    this.warnings = recovered.flaw ? [warning(recovered.flaw)] : []
  }

  /** Takes the lock, and passes each record to `take`, with any that a crash left only in a twin. */
  static async open(folder: string, take: (record: JournalRecord) => void): Promise<LockedFolder> {
    const file = journalOf(folder)
    const lock = await Lock.acquire(folder)
    try {
      const recovered = await recover(file, lock.token, (batch) => checkRecords(batch, file).forEach(take))
      return new LockedFolder(folder, lock, recovered)
    } catch (error) {
      lock.release()
      throw readFailure(file, error)
    }
  }

  get token(): string {
    return this.lock.token
  }

  get wasAbandoned(): boolean {
    return this.lock.wasAbandoned
  }

  /** The length of the journal, when it is not being written. */
  get bytes(): number {
    return this.recovered.end.bytes
  }

  /** It holds the lock, so it is there. */
  createFolder(): void {}

  openJournal(listener: JournalListener): JournalWriter {
    this.hasWritten = true
    // Workers watch a run from now on, in case this process dies.
    noteChange(this.folder)
    const journal = new Journal<Entry>(this.file, this.lock, this.recovered, {
      onCommit: listener.onCommit as ((records: (Entry & Stamped)[]) => void) | undefined,
      onRestore: () => listener.onWarning(warning('overwritten')),
    })
    if (journal.rewrites) listener.onWarning(warning('rewrites'))
    return journal as JournalWriter
  }

  async appendAll(entries: readonly (Entry & { at?: string })[]): Promise<void> {
    await this.repair()
    this.replace(this.contentWith(stamp(entries, this.recovered.end.records)))
  }

  async tidy(): Promise<void> {
    if (this.recovered.leftovers.length > 0) await this.repair()
  }

  /** Makes the journal hold exactly the records that were read, as it must before any are added. */
  async repair(): Promise<void> {
    await applyRecovery(this.file, this.lock, this.recovered)
    this.recovered = { source: this.file, end: this.recovered.end, leftovers: [] }
  }

  /** A repaired journal as it would be with these records after it. */
  *contentWith(added: Iterable<JournalRecord>): Generator<Buffer> {
    yield* chunksOf(this.file, this.bytes)
    yield* serializeRecords(added)
  }

  /** Puts a journal that continues this one in its place, by one rename. */
  replace(content: Iterable<Buffer>): void {
    const end = { records: 0, bytes: 0 }
    function* counted(): Generator<Buffer> {
      for (const piece of content) {
        end.bytes += piece.length
        for (let at = 0; (at = piece.indexOf('\n', at) + 1);) end.records++
        yield piece
      }
    }
    this.assertHeld()
    writeDurably(this.file, counted())
    this.hasWritten = true
    this.recovered = { source: this.file, end, leftovers: [] }
  }

  keepAlive(onLost: (error: Error) => void): void {
    this.lock.keepAlive(onLost)
  }

  assertHeld(): void {
    this.lock.assertHeld()
  }

  release(): void {
    this.lock.release()
    if (this.hasWritten) noteChange(this.folder)
  }
}

function warning(what: keyof typeof WARNINGS): WarnEntry {
  const [code, message] = WARNINGS[what]
  return { type: 'warn', code, message }
}
