// Reads a run's records and its large values.
import { damaged, parseRecords } from '../../../journal.js'
import type { JournalRecord } from '../../state/index.js'
import type { Blobs } from '../../values/index.js'
import { checkRecords } from '../read.js'
import type { Database } from './database.js'

const PAGE = 2000
const PIECE_BYTES = 32 * 1024 * 1024

/** What a message calls a run's journal. */
export function journalName({ address }: Database, id: string): string {
  return `run ${id} in ${address.shown}`
}

/** The records after this one, a page at a time. */
export async function* recordsAfter(database: Database, id: string, after: number): AsyncGenerator<JournalRecord[]> {
  const sql = `select line from stepbook.records where run = $1 and seq > $2 order by seq limit ${PAGE}`
  for (let seq = after; ; seq += PAGE) {
    const rows = await database.query<{ line: string }>(sql, [id, seq])
    yield parseLines(
      rows.map(({ line }) => line),
      seq,
      journalName(database, id),
    )
    if (rows.length < PAGE) return
  }
}

/** Checks lines as those of a journal's file are checked. */
export function parseLines(lines: string[], after: number, name: string): JournalRecord[] {
  const { records, damage } = parseRecords(Buffer.concat(lines.map((line) => Buffer.from(`${line}\n`))), after)
  if (damage !== undefined) throw damaged(name, after + records.length + 1, damage)
  return checkRecords(records, name)
}

/** A run's large values, in memory, since a step reads one without waiting. */
export class LargeValues implements Blobs {
  /** What the next commit must save before its records. */
  readonly unsaved: [hash: string, content: Buffer][] = []
  private readonly contents = new Map<string, Buffer>()

  constructor(
    private readonly database: Database,
    private readonly run: string,
  ) {}

  /** Fetches those that it lacks. */
  async load(): Promise<this> {
    const { database, run, contents } = this
    const hashes = await database.query<{ hash: string }>('select hash from stepbook.large_values where run = $1', [
      run,
    ])
    for (const { hash } of hashes.filter(({ hash }) => !contents.has(hash))) {
      contents.set(hash, await this.fetch(hash))
    }
    return this
  }

  hashes(): string[] {
    return [...this.contents.keys()]
  }

  get(hash: string): Buffer | undefined {
    return this.contents.get(hash)
  }

  put(hash: string, content: string | Buffer): void {
    if (this.contents.has(hash)) return
    const bytes = typeof content === 'string' ? Buffer.from(content) : content
    this.contents.set(hash, bytes)
    this.unsaved.push([hash, bytes])
  }

  locate(hash: string): string {
    return `value ${hash} of ${journalName(this.database, this.run)}`
  }

  /** In pieces, since the server sends bytes as text, and the largest values would not fit in one string. */
  private async fetch(hash: string): Promise<Buffer> {
    const sql = `select substring(content from $3 for ${PIECE_BYTES}) as piece from stepbook.large_values where run = $1 and hash = $2`
    const pieces: Buffer[] = []
    do {
      const [row] = await this.database.query<{ piece: Buffer }>(sql, [this.run, hash, pieces.length * PIECE_BYTES + 1])
      pieces.push(row?.piece ?? Buffer.alloc(0))
    } while (pieces.at(-1)?.length === PIECE_BYTES)
    return Buffer.concat(pieces)
  }
}
