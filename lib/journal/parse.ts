import { isUtf8 } from 'node:buffer'
import ndjson from 'ndjson'
import { isObject } from '../formats/json.js'

/** What every record has. `seq` is its line number. */
export interface Stamped {
  seq: number
  type: string
  at: string
}

export interface Parsed {
  /** The records up to the first line that is not one. */
  records: Stamped[]
  /** How many bytes they take. */
  length: number
  /** What is wrong with the next line, if it is whole. A torn last line leaves only `length` short. */
  damage?: string
}

const NEWLINE = 0x0a

/** Reads records from the bytes of a journal, or of the part of it that follows record number `after`. */
export function parseRecords(bytes: Buffer, after = 0): Parsed {
  const parser = ndjson.parse({ strict: false })
  const records: Stamped[] = []
  let length = 0
  while (length < bytes.length) {
    const end = bytes.indexOf(NEWLINE, length) + 1
    const line = end > 0 ? bytes.subarray(length, end) : Buffer.concat([bytes.subarray(length), Buffer.of(NEWLINE)])
    // Fed a line at a time, the parser cannot pass over a bad one unnoticed.
    parser.write(line)
    const record: unknown = parser.read()
    const seq = after + records.length + 1
    if (!isUtf8(line) || !isStamped(record) || record.seq !== seq) {
      return end > 0 ? { records, length, damage: damageOf(line, record, seq) } : { records, length }
    }
    records.push(record)
    length = end > 0 ? end : bytes.length
  }
  return { records, length }
}

function isStamped(value: unknown): value is Stamped {
  return (
    isObject(value) && typeof value.seq === 'number' && typeof value.type === 'string' && typeof value.at === 'string'
  )
}

function damageOf(line: Buffer, record: unknown, seq: number): string {
  if (!isUtf8(line)) return 'it is not UTF-8'
  if (record === null) return 'it is not a JSON record'
  if (!isStamped(record)) return 'it lacks seq, type or at'
  return `its seq is ${record.seq} where ${seq} was due, so a line is missing, repeated or out of place`
}
