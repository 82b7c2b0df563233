import { setImmediate as nextTurn } from 'node:timers/promises'
import { codeOf, messageOf, StepbookError } from './errors.js'
import type { Stamped } from './journal/parse.js'
import { applyRecovery, type Recovered } from './journal/recover.js'
import { Rewriter } from './journal/rewriter.js'
import { Twins, type Owner } from './journal/twins.js'

export { parseRecords, type Stamped } from './journal/parse.js'
export {
  haveSamePrefix,
  chunksOf,
  damaged,
  firstRecordOf,
  JournalReader,
  lastLineOf,
  lastRecordOf,
  readBytes,
  readTail,
  wholeLinesOf,
} from './journal/reader.js'
export { recover, applyRecovery, type Recovered } from './journal/recover.js'
export { writeDurably } from './journal/rewriter.js'
export { isSeized, syncFolder } from './journal/twins.js'

const NO_SPACE_CODES = new Set(['ENOSPC', 'EDQUOT', 'EFBIG'])
/** Any number of records may be ready together, and all of them would not fit in one string. */
const PIECE_CHARACTERS = 16 * 1024 * 1024

/** Serializes records as NDJSON, in chunks of whole lines. */
export function* serializeRecords(records: Iterable<object>): Generator<Buffer> {
  let text = ''
  for (const record of records) {
    text += `${JSON.stringify(record)}\n`
    if (text.length < PIECE_CHARACTERS) continue
    yield Buffer.from(text)
    text = ''
  }
  if (text !== '') yield Buffer.from(text)
}

/** Advice for a failed read or write, chosen by its system error code. */
export function adviceFor(cause: unknown): string {
  const code = codeOf(cause) ?? ''
  if (NO_SPACE_CODES.has(code)) return 'Free some space'
  if (code === 'EMFILE' || code === 'ENFILE') return 'Too many files are open. Do less at once, or raise "ulimit -n"'
  return ['EACCES', 'EPERM', 'EROFS'].includes(code)
    ? 'Check who owns the folder, and its permissions'
    : 'Check the disk'
}

/** The error for a write that the system rejected. `neededBytes` is the free space that a resume would need. */
export function writeFailure(file: string, cause: unknown, neededBytes = 0): StepbookError {
  const room =
    neededBytes > 0 && NO_SPACE_CODES.has(codeOf(cause) ?? '')
      ? ` A resume needs ${megabytes(neededBytes)} free for a second copy of the journal, and twice what it then writes.`
      : ''
  const message = `cannot write ${file}: ${messageOf(cause)}. ${adviceFor(cause)}, then resume.${room}`
  return new StepbookError('write_failed', message, { cause })
}

function megabytes(bytes: number): string {
  return `${Math.ceil(bytes / 1e5) / 10} MB`
}

/** Callbacks for a journal's events. */
interface JournalListener<Entry> {
  onCommit?: (records: (Entry & Stamped)[]) => void
  /** Another program wrote to the file, and what it wrote has been undone. */
  onRestore(): void
}

/** Appends records to an NDJSON file. Each commit is an atomic rename, shared by the records that are ready together. */
export class Journal<Entry extends { type: string }> {
  private readonly writer: Twins | Rewriter
  private seq: number
  private bytes: number
  private batch: (Entry & Stamped)[] = []
  /** The latest commit, begun or not. Once one has failed, so do all that follow. */
  private latest: Promise<void>

  constructor(
    private readonly file: string,
    private readonly owner: Owner,
    recovered: Recovered,
    private readonly listener: JournalListener<Entry>,
  ) {
    this.seq = recovered.end.records
    this.bytes = recovered.end.bytes
    try {
      this.writer =
        Twins.create(file, owner, () => listener.onRestore()) ?? new Rewriter(file, () => owner.assertHeld())
    } catch (error) {
      throw this.explain(error)
    }
    this.latest = applyRecovery(file, owner, recovered)
      .then(() => this.writer.adopt(this.bytes))
      .catch((error: unknown) => Promise.reject(this.explain(error)))
    // Nothing may be waiting yet. The first commit, or `close`, reports the failure.
    this.latest.catch(() => undefined)
  }

  /** Whether each commit rewrites the whole file, because the file system has no hard links. */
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

  /** Finishes the pending commits and tidies the folder, also after a failure, which may have been for lack of room. */
  async close(): Promise<void> {
    const [outcome] = await Promise.allSettled([this.latest])
    try {
      if (this.writer instanceof Twins) this.writer.close()
    } catch (error) {
      if (outcome.status === 'fulfilled') throw this.explain(error)
    }
    return this.latest
  }

  private async commit(): Promise<void> {
    await nextTurn()
    const records = this.batch
    this.batch = []
    try {
      for (const lines of serializeRecords(records)) {
        await this.writer.commit(lines)
        this.bytes += lines.length
      }
    } catch (error) {
      throw this.explain(error)
    }
    this.listener.onCommit?.(records)
  }

  /** A takeover by another process shows up as a failed link, so the lock is checked first. */
  private explain(error: unknown): StepbookError {
    this.owner.assertHeld()
    return writeFailure(this.file, error, this.bytes)
  }
}
