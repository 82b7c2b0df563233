import { isUtf8 } from 'node:buffer'
import fs from 'node:fs'
import { StepbookError } from '../../errors.js'
import { statsOf } from '../../paths.js'

/** The file tools load a whole file into memory, so they reject larger files. */
export const MAX_FILE_BYTES = 10_000_000

/** A file's text with its original line endings, and what is needed to save it in the same format. */
export interface TextFile {
  text: string
  /** `latin1` stands for an unknown encoding: `text` then has a character for each byte, so that every byte is kept. */
  encoding: 'utf8' | 'utf16le' | 'utf16be' | 'latin1'
  hasBom: boolean
}

export const NEW_FILE: TextFile = { text: '', encoding: 'utf8', hasBom: false }

/** Reads the text file at a real path. `label` is the model's name for it. */
export function readTextFile(file: string, label: string): TextFile {
  const stats = statsOf(file)
  if (!stats) throw noSuchFile(label)
  assertFile(stats, label)
  if (stats.size > MAX_FILE_BYTES) {
    const message = `${label} has ${stats.size} bytes, and file tools take at most ${MAX_FILE_BYTES}. Use a command.`
    throw new StepbookError('file_too_large', message)
  }
  const decoded = decode(fs.readFileSync(file))
  if (decoded) return decoded
  throw new StepbookError('binary_file', `${label} is a binary file of ${stats.size} bytes. File tools take only text.`)
}

export function noSuchFile(label: string): StepbookError {
  return new StepbookError('no_such_file', `${label} does not exist. List its folder to see what does.`)
}

/** Reading a pipe or a device might never end. */
export function assertFile(stats: fs.Stats, label: string): void {
  if (stats.isFile()) return
  const what = stats.isDirectory() ? 'a folder. Name a file in it' : 'not a regular file'
  throw new StepbookError('not_a_file', `${label} is ${what}.`)
}

/** Decodes a file's bytes. Returns undefined for binary data. */
export function decode(bytes: Buffer): TextFile | undefined {
  const encoding = encodingOf(bytes)
  const text = encoding === 'utf16be' ? Buffer.from(bytes).swap16().toString('utf16le') : bytes.toString(encoding)
  if (text.includes('\0')) return undefined
  const hasBom = text.startsWith('\uFEFF')
  return { text: hasBom ? text.slice(1) : text, encoding, hasBom }
}

/** The text to show a model. Bytes that are not UTF-8 become U+FFFD, since any other reading would be a guess. */
export function shownText({ text, encoding }: TextFile): string {
  return encoding === 'latin1' ? Buffer.from(text, encoding).toString() : text
}

/** Throws unless the file's encoding is known to hold this text. Only ASCII is safe in an unknown one. */
export function assertEncodable({ encoding }: TextFile, text: string, label: string): void {
  if (encoding !== 'latin1' || !/\P{ASCII}/u.test(text)) return
  const message = `${label} is not UTF-8, so text other than ASCII could corrupt it. Keep to ASCII, or ask the user.`
  throw new StepbookError('bad_encoding', message)
}

/** Encodes a file for saving. */
export function encode({ text, encoding, hasBom }: TextFile): Buffer {
  const whole = hasBom ? `\uFEFF${text}` : text
  return encoding === 'utf16be' ? Buffer.from(whole, 'utf16le').swap16() : Buffer.from(whole, encoding)
}

/** Converts `text` to the most common line ending in `old`. If `old` has no line breaks, `text` is unchanged. */
export function withEndingsOf(old: string, text: string): string {
  const [all, crlf] = [old.split('\n').length - 1, old.split('\r\n').length - 1]
  return all === 0 ? text : text.replace(/\r?\n/g, crlf > all / 2 ? '\r\n' : '\n')
}

function encodingOf(bytes: Buffer): TextFile['encoding'] {
  const bom = bytes.length % 2 === 0 ? bytes.toString('hex', 0, 2) : ''
  if (bom === 'fffe') return 'utf16le'
  if (bom === 'feff') return 'utf16be'
  return isUtf8(bytes) ? 'utf8' : 'latin1'
}

/** A file's current text and format, for its replacement to keep. `NEW_FILE` if it is missing, binary or too large. */
export function existingTextFile(file: string): TextFile {
  const isReadable = fs.existsSync(file) && fs.statSync(file).size <= MAX_FILE_BYTES
  return (isReadable && decode(fs.readFileSync(file))) || NEW_FILE
}
