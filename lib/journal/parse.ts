import { isUtf8 } from 'node:buffer'
import ndjson from 'ndjson'
import { isObject } from '../formats/json.js'

/** What every record has. `seq` is its line number. */
export interface Stamped {
  seq: number
  type: string
  at: string
}

interface Parsed {
  /** The records up to the first line that is not one. */
  records: Stamped[]
  /** The offset at which each of their lines ends. */
  ends: number[]
  /** What is wrong with the next line, if it is whole. */
  damage?: string
}

const NEWLINE = 0x0a

/** Reads records from some lines of a journal, which follow record number `after`. */
export function parseRecords(bytes: Buffer, after = 0): Parsed {
  const ends: number[] = []
  for (let end = 0; end < bytes.length; ends.push(end)) end = bytes.indexOf(NEWLINE, end) + 1 || bytes.length
  const lineAt = (index: number): Buffer => bytes.subarray(ends[index - 1] ?? 0, ends[index])

  // The parser skips lines that it cannot read. If it skipped any, parse line by line to find out which.
  const all = valuesIn(bytes)
  const valueAt = (index: number): unknown => (all.length === ends.length ? all[index] : valuesIn(lineAt(index))[0])

  const records: Stamped[] = []
  for (let index = 0; index < ends.length; index++) {
    const record = valueAt(index)
    const seq = after + index + 1
    if (!isStamped(record) || record.seq !== seq) {
      const line = lineAt(index)
      const damage = line.at(-1) === NEWLINE ? damageOf(line, record, seq) : undefined
      return { records, ends: ends.slice(0, index), damage }
    }
    records.push(record)
  }
  return { records, ends }
}

function valuesIn(lines: Buffer): unknown[] {
  if (!isUtf8(lines)) return []
  const parser = ndjson.parse({ strict: false }).on('error', () => undefined)
  parser.write(lines.at(-1) === NEWLINE ? lines : Buffer.concat([lines, Buffer.of(NEWLINE)]))
  const values: unknown[] = []
  for (let value: unknown; (value = parser.read()) !== null;) values.push(value)
  return values
}

function isStamped(value: unknown): value is Stamped {
  return (
    isObject(value) && typeof value.seq === 'number' && typeof value.type === 'string' && typeof value.at === 'string'
  )
}

function damageOf(line: Buffer, record: unknown, seq: number): string {
  if (!isUtf8(line)) return 'it is not UTF-8'
  if (record === undefined) return 'it is not a JSON record'
  if (!isStamped(record)) return 'it lacks seq, type or at'
  return `its seq is ${record.seq} where ${seq} was expected, so a line is missing, repeated or out of place`
}
