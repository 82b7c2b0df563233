import fs from 'node:fs'
import path from 'node:path'
import { setImmediate as nextTurn } from 'node:timers/promises'
import { messageOf, StepbookError } from './errors.js'
import { parseRecords, type Stamped } from './journal/parse.js'
import { damaged, type Recovered } from './journal/recover.js'
import { Rewriter } from './journal/rewriter.js'
import { syncFolder, Twins } from './journal/twins.js'

export type { Stamped } from './journal/parse.js'
export { damaged, recover, type Recovered } from './journal/recover.js'
export { writeDurably } from './journal/rewriter.js'
export { syncFolder } from './journal/twins.js'

/** Whoever has the sole right to write. */
export interface Owner {
  token: string
  /** Throws if that right has been lost. */
  assertHeld(): void
}

/** Reads a journal without disturbing its writer. A last line that is torn, or still being written, is left out. */
export async function readRecords(file: string): Promise<Stamped[]> {
  const { records, damage } = parseRecords(await fs.promises.readFile(file))
  if (damage) throw damaged(file, records.length + 1, damage)
  return records
}

/** Records as they stand in a journal. */
export function linesOf(records: readonly object[]): Buffer {
  return Buffer.from(records.map((record) => `${JSON.stringify(record)}\n`).join(''))
}

/** The error for a write that the disk turned down. */
export function writeFailure(file: string, cause: unknown): StepbookError {
  const message = `cannot write ${file}: ${messageOf(cause)}. Free some space or make the folder writable, then resume.`
  return new StepbookError('write_failed', message, { cause })
}

/** Appends records to an NDJSON file. Each commit is an atomic rename, shared by the records that are ready together. */
export class Journal<Entry extends { type: string }> {
  private readonly writer: Twins | Rewriter
  private leftovers: string[]
  private seq: number
  private batch: (Entry & Stamped)[] = []
  /** The latest commit, begun or not. Once one has failed, so do all that follow. */
  private latest: Promise<void> = Promise.resolve()

  constructor(
    private readonly file: string,
    private readonly owner: Owner,
    { records, content, leftovers }: Recovered,
    private readonly onCommit: (records: (Entry & Stamped)[]) => void,
  ) {
    this.seq = records.length
    this.leftovers = leftovers
    try {
      owner.assertHeld()
      this.writer = Twins.create(file, owner.token, content) ?? new Rewriter(file, content, () => owner.assertHeld())
    } catch (error) {
      throw this.explain(error)
    }
  }

  /** For a journal that will get no more records: keeps what a crash left in its twins, and removes them. */
  static async tidy(file: string, owner: Owner, recovered: Recovered): Promise<void> {
    if (recovered.leftovers.length === 0) return
    const journal = new Journal(file, owner, recovered, () => undefined)
    await journal.commit()
    await journal.close()
  }

  /** Whether each commit rewrites the whole file, for want of hard links. */
  get rewrites(): boolean {
    return this.writer instanceof Rewriter
  }

  /** Adds a record to the next commit. */
  append<Given extends Entry>(entry: Given): Given & Stamped {
    const record = Object.assign({ seq: ++this.seq, type: entry.type, at: new Date().toISOString() }, entry)
    if (this.batch.push(record) === 1) this.latest = this.latest.then(() => this.commit())
    return record
  }

  /** Resolves once every record appended so far is on disk. */
  committed(): Promise<void> {
    return this.latest
  }

  /** Finishes the pending commits and tidies the folder. */
  async close(): Promise<void> {
    const twins = this.writer instanceof Twins ? this.writer : undefined
    try {
      await this.latest
    } catch (error) {
      twins?.abandon()
      throw error
    }
    twins?.close()
  }

  private async commit(): Promise<void> {
    await nextTurn()
    const records = this.batch
    this.batch = []
    try {
      await this.writer.commit(linesOf(records))
      if (this.leftovers.length > 0) this.removeLeftovers()
    } catch (error) {
      throw this.explain(error)
    }
    this.onCommit(records)
  }

  private removeLeftovers(): void {
    syncFolder(path.dirname(this.file))
    for (const twin of this.leftovers) fs.rmSync(twin, { force: true })
    this.leftovers = []
  }

  /** A takeover shows as a failed link, so the lock is asked first. */
  private explain(error: unknown): StepbookError {
    this.owner.assertHeld()
    return writeFailure(this.file, error)
  }
}
