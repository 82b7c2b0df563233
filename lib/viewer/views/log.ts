import fs from 'node:fs'
import { StringDecoder } from 'node:string_decoder'
import { logOf } from '../../sandbox/index.js'
import { realPathInside } from '../real-path.js'
import type { LogPiece } from '../api-types.js'

const PIECE_BYTES = 256 * 1024

/** The name follows from the step's id, so no path in a record is ever opened. */
export function logFileOf(folder: string, id: string): string | undefined {
  const file = realPathInside(folder, logOf({ run: { folder }, id }))
  return file !== undefined && fs.statSync(file).isFile() ? file : undefined
}

/** A piece of a step's log from an offset, or else its end. A character that is still being written is left for later. */
export function readLog(folder: string, id: string, offset?: number): LogPiece {
  const file = logFileOf(folder, id)
  if (file === undefined) return { text: '', from: 0, to: 0, size: 0 }
  const fd = fs.openSync(file, 'r')
  try {
    const { size } = fs.fstatSync(fd)
    const from = Math.min(offset ?? Math.max(0, size - PIECE_BYTES), size)
    const buffer = Buffer.alloc(Math.min(PIECE_BYTES, size - from))
    const bytes = buffer.subarray(0, fs.readSync(fd, buffer, { position: from }))
    const decoder = new StringDecoder()
    const text = decoder.write(bytes)
    const held = decoder.end() === '' ? 0 : bytes.length - bytes.findLastIndex((byte) => byte >= 0xc0)
    return { text, from, to: from + bytes.length - held, size }
  } finally {
    fs.closeSync(fd)
  }
}
