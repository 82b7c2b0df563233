import { isUtf8 } from 'node:buffer'
import { readFileSync } from 'node:fs'
import { readFile } from 'node:fs/promises'
import { codeOf, messageOf, Refusal } from '../errors.js'

/** Reads a text file as editors save it: UTF-8 or UTF-16, with or without a BOM, with any line endings. */
export async function readText(file: string, label: string = file): Promise<string> {
  const bytes = await readFile(file).catch((error: unknown) => {
    throw unreadable(label, error)
  })
  return decode(bytes, label)
}

/** The synchronous `readText`, for small settings files. */
export function readTextSync(file: string): string {
  try {
    return decode(readFileSync(file), file)
  } catch (error) {
    throw error instanceof Refusal ? error : unreadable(file, error)
  }
}

function decode(bytes: Buffer, label: string): string {
  const encoding = encodingOf(bytes)
  if (encoding === 'utf-8' && !isUtf8(bytes)) {
    throw new Refusal('unreadable_file', `${label}: this is neither UTF-8 nor UTF-16 text. Save it as UTF-8.`)
  }
  return new TextDecoder(encoding).decode(bytes).replace(/\r\n?/g, '\n')
}

function unreadable(label: string, cause: unknown): Refusal {
  return new Refusal('unreadable_file', `${label}: ${whyUnreadable(cause)}`, { cause })
}

function whyUnreadable(error: unknown): string {
  if (codeOf(error) === 'ENOENT') return 'no such file. Check the path.'
  if (codeOf(error) === 'EISDIR') return 'this is a folder. Name a file.'
  return `cannot be read (${messageOf(error)}).`
}

// Without a BOM, UTF-16 shows in the zero half of its first character, which is ASCII in every format that we read.
function encodingOf([first, second]: Buffer): string {
  if ((first === 0xff && second === 0xfe) || (first !== 0 && second === 0)) return 'utf-16le'
  if ((first === 0xfe && second === 0xff) || first === 0) return 'utf-16be'
  return 'utf-8'
}
