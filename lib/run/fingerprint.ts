import { sha256 } from '../formats/digest.js'
import { isObject } from '../formats/json.js'

/**
 * Makes a function that gives two values the same hash if they differ only in the order of their keys, or in which of
 * these folders their paths begin with. So an input stays the same when its run moves.
 */
export function fingerprinter(folders: Iterable<string>): (value: unknown) => string {
  const alternatives = [...new Set(folders)]
    .filter((folder) => folder.length > 1)
    .sort((a, b) => b.length - a.length)
    .map((folder) => folder.replace(/[^\w/]/g, '\\$&'))
  const anyFolder = new RegExp(`(?<![\\w.-])(?:${alternatives.join('|') || '(?!)'})(?![\\w-]|\\.\\w)`, 'g')

  const write = (value: unknown): string => {
    if (typeof value === 'string') return JSON.stringify(value.replace(anyFolder, '\0folder'))
    if (Array.isArray(value)) return `[${value.map(write).join()}]`
    if (value instanceof Map) return `Map${write([...value])}`
    if (value instanceof Set) return `Set${write([...value])}`
    if (value instanceof Date) return `Date(${value.getTime()})`
    if (value instanceof Uint8Array) return `Bytes(${sha256(Buffer.from(value))})`
    if (!isObject(value)) return `${typeof value}(${String(value)})`
    const entries = Object.entries(value).filter(([, item]) => item !== undefined)
    return `{${entries.map(write).sort().join()}}`
  }
  return (value) => sha256(write(value)).slice(0, 32)
}
