import path from 'node:path'
import { sha256 } from '../../formats/digest.js'
import { isObject } from '../../formats/json.js'
import type { Settings } from '../state/index.js'

/**
 * Makes a function that hashes two values alike if they differ only in the order of their keys, or in where the
 * workspace, the runs or the flow were under these settings. So an input stays the same when its run moves.
 */
export function fingerprinter(settings: readonly Settings[]): (value: unknown) => string {
  const placeholders = placeholdersOf(settings)
  const alternatives = [...placeholders.keys()]
    .filter((folder) => folder.length > 1)
    .sort((a, b) => b.length - a.length)
    .map((folder) => folder.replace(/[^\w/]/g, '\\$&'))
  const anyFolder = new RegExp(`(?<![\\w.-])(?:${alternatives.join('|') || '(?!)'})(?![\\w-]|\\.\\w)`, 'g')

  const write = (value: unknown): string => {
    if (typeof value === 'string')
      return JSON.stringify(value.replace(anyFolder, (folder) => `\0${placeholders.get(folder)}`))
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

function placeholdersOf(settings: readonly Settings[]): Map<string, string> {
  const flows = settings.filter(({ flow }) => path.isAbsolute(flow)).map(({ flow }) => path.dirname(flow))
  // A path in a folder that was both cannot say which of the two it meant.
  const flowIsApart = !settings.some(({ workspace }) => flows.includes(workspace))
  return new Map([
    ...settings.map(({ dir }) => [dir, 'dir'] as const),
    ...flows.map((folder) => [folder, flowIsApart ? 'flow' : 'workspace'] as const),
    ...settings.map(({ workspace }) => [workspace, 'workspace'] as const),
  ])
}
