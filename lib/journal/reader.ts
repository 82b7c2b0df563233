import fs from 'node:fs'
import { setImmediate as nextTurn } from 'node:timers/promises'
import { Refusal } from '../errors.js'
import { parseRecords, type Stamped } from './parse.js'

const CHUNK_BYTES = 256 * 1024
/** No record comes near this, and a longer line would not fit in a string. */
const MAX_LINE_BYTES = 256 * 1024 * 1024
/** The values of a longer line stay on disk until they are asked for. */
const SHORT_LINE_BYTES = 2048
/** How much is read at first to find the line at either end of a file. */
const END_BYTES = 8192
const VALUE_FIELDS = ['input', 'output', 'error']
const NEWLINE = 0x0a

/** How much of a journal has been read. */
export interface Position {
  records: number
  bytes: number
}

/** The refusal for a journal that cannot be trusted from this line on. */
export function damaged(file: string, line: number, why: string): Refusal {
  return new Refusal(
    'damaged_journal',
    `${file}: line ${line} is damaged: ${why}. The file was not changed. Restore it from a copy, or cut it off ` +
      `before line ${line} to run again whatever came later.`,
  )
}

/**
 * Reads a journal a chunk at a time, without disturbing its writer. A last line that is torn, or still being written,
 * is skipped. Reading can continue later: the file is reopened each time, since every commit replaces it.
 */
export class JournalReader {
  readonly position: Position
  /** What is wrong with the next line, if it is whole and is not the next record. */
  damage?: string
  /** Whether the last record had no newline. It counts in `position` all the same. */
  lacksNewline = false
  /** The offset at which the last record begins. */
  lastLineAt = 0

  private readonly isLazy: boolean
  /** Caches the record that `reload` read last. */
  private recent?: Stamped

  /** With `lazy`, large values are read from the file on access, so the file must outlive the records. */
  constructor(
    readonly file: string,
    { from = { records: 0, bytes: 0 }, lazy = false }: { from?: Position; lazy?: boolean } = {},
  ) {
    this.position = { ...from }
    this.isLazy = lazy
  }

  /** The records that follow, up to the end that the file has now or to the first line that is damaged. */
  *batchesSync(): Generator<Stamped[]> {
    const { position } = this
    const fd = fs.openSync(this.file, 'r')
    try {
      const { size } = fs.fstatSync(fd)
      while (position.bytes < size && this.damage === undefined) {
        const lines = linesAt(fd, position.bytes, size)
        if (!lines) return void (this.damage = 'it is too long to be a record')
        const { records, ends, damage } = parseRecords(lines, position.records)
        const length = ends.at(-1) ?? 0
        if (this.isLazy) records.forEach((record, at) => this.unload(record, ends[at - 1] ?? 0, ends[at] ?? 0))
        this.damage ??= damage
        if (records.length === 0) return
        this.lacksNewline = lines[length - 1] !== NEWLINE
        this.lastLineAt = position.bytes + (ends.at(-2) ?? 0)
        position.records += records.length
        position.bytes += length + Number(this.lacksNewline)
        yield records
      }
    } finally {
      fs.closeSync(fd)
    }
  }

  /** The same, with a turn of the event loop after each batch. */
  async *batches(): AsyncGenerator<Stamped[]> {
    for (const batch of this.batchesSync()) {
      yield batch
      await nextTurn()
    }
  }

  /** Throws if reading stopped at a damaged line. */
  assertUndamaged(): void {
    if (this.damage !== undefined) throw damaged(this.file, this.position.records + 1, this.damage)
  }

  private unload(record: Stamped, start: number, end: number): void {
    if (end - start <= SHORT_LINE_BYTES) return
    const offset = this.position.bytes + start
    for (const field of VALUE_FIELDS) {
      if (!(field in record)) continue
      const get = (): unknown => Reflect.get(this.reload(record, offset, end - start), field)
      Object.defineProperty(record, field, { get, enumerable: true })
    }
  }

  private reload({ seq, at }: Stamped, offset: number, length: number): Stamped {
    if (this.recent?.seq === seq) return this.recent
    const [record] = parseRecords(readBytes(this.file, offset, length), seq - 1).records
    if (record?.at !== at) throw damaged(this.file, seq, 'it has changed since it was first read')
    return (this.recent = record)
  }
}

/** A journal's first record, if that is whole. */
export function firstRecordOf(file: string): Stamped | undefined {
  for (let length = END_BYTES; length <= MAX_LINE_BYTES; length *= 8) {
    const head = readBytes(file, 0, length)
    const end = head.indexOf(NEWLINE) + 1
    if (end > 0 || head.length < length) return parseRecords(head.subarray(0, end)).records[0]
  }
  return undefined
}

/** The record on a journal's last whole line, if that is one. */
export function lastRecordOf(file: string): Stamped | undefined {
  const { line } = lastLineOf(file)
  const seq = /^{"seq":(\d+),/.exec(line.toString('latin1', 0, 32))?.[1]
  return seq === undefined ? undefined : parseRecords(line, Number(seq) - 1).records[0]
}

/** A file's last whole line, and the offset at which it ends. Whatever follows is torn, or still being written. */
export function lastLineOf(file: string): { line: Buffer; end: number } {
  const { size } = fs.statSync(file)
  for (let length = END_BYTES; ; length *= 8) {
    const offset = Math.max(0, size - length)
    const tail = readBytes(file, offset, size - offset)
    const end = tail.lastIndexOf(NEWLINE) + 1
    const start = end > 1 ? tail.lastIndexOf(NEWLINE, end - 2) + 1 : 0
    if (start > 0 || offset === 0 || length > MAX_LINE_BYTES)
      return { line: tail.subarray(start, end), end: offset + end }
  }
}

/** Part of a file. It is shorter if the file ends first. */
export function readBytes(file: string, position: number, length: number): Buffer {
  const fd = fs.openSync(file, 'r')
  try {
    return bytesAt(fd, position, length)
  } finally {
    fs.closeSync(fd)
  }
}

/** The text at the end of an open file: at most `length` bytes, and none from before `from`. */
export function readTail(fd: number, length: number, from: number): string {
  return bytesAt(fd, Math.max(from, fs.fstatSync(fd).size - length), length).toString()
}

/** The first `length` bytes of a file, a chunk at a time. */
export function* chunksOf(file: string, length = fs.statSync(file).size): Generator<Buffer> {
  for (let at = 0; at < length; at += CHUNK_BYTES) yield readBytes(file, at, Math.min(CHUNK_BYTES, length - at))
}

/** Whether two files begin with the same `length` bytes. */
export async function haveSamePrefix(a: string, b: string, length: number): Promise<boolean> {
  const others = chunksOf(b, length)
  for (const chunk of chunksOf(a, length)) {
    if (!chunk.equals(others.next().value as Buffer)) return false
    await nextTurn()
  }
  return true
}

/** The whole lines of a file from an offset on, a chunk at a time. */
export function* wholeLinesOf(file: string, offset: number): Generator<Buffer> {
  const fd = fs.openSync(file, 'r')
  try {
    const { size } = fs.fstatSync(fd)
    for (let lines; (lines = linesAt(fd, offset, size))?.at(-1) === NEWLINE && lines; offset += lines.length)
      yield lines
  } finally {
    fs.closeSync(fd)
  }
}

/** About one chunk of whole lines, or else the unterminated last line. Undefined if a whole line is too long. */
function linesAt(fd: number, start: number, size: number): Buffer | undefined {
  for (let at = start; ; at += CHUNK_BYTES) {
    const chunk = bytesAt(fd, at, Math.min(CHUNK_BYTES, Math.max(size - at, 0)))
    const whole = chunk.lastIndexOf(NEWLINE) + 1
    if (whole === 0 && chunk.length === CHUNK_BYTES) continue
    const length = at - start + (whole || chunk.length)
    if (at === start) return chunk.subarray(0, length)
    if (length <= MAX_LINE_BYTES) return bytesAt(fd, start, length)
    return whole > 0 ? undefined : Buffer.alloc(0)
  }
}

function bytesAt(fd: number, position: number, length: number): Buffer {
  const buffer = Buffer.allocUnsafe(length)
  return buffer.subarray(0, fs.readSync(fd, buffer, { position }))
}
