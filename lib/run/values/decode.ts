import { inspect } from 'node:util'
import { Refusal } from '../../errors.js'
import type { Json, JsonObject } from '../../formats/json.js'
import { clip } from '../../formats/phrases.js'
import { setOwn, TAG } from './encode.js'

/** Returns the content of a large value's file. */
type LoadLarge = (hash: string) => Json

/** Replaces a string as it is read. */
export type Rewrite = (text: string) => string

/** The value that `encode` was given, as a fresh copy. */
export function decode(json: Json, load: LoadLarge, rewrite?: Rewrite): unknown {
  if (rewrite && typeof json === 'string') return rewrite(json)
  if (typeof json !== 'object' || json === null) return json
  if (Array.isArray(json)) return json.map((item) => decode(item, load, rewrite))
  if (TAG in json) return decodeTag(json, load, rewrite)
  const copy: Record<string, unknown> = {}
  for (const key in json) setOwn(copy, key, decode(json[key] ?? null, load, rewrite))
  return copy
}

function decodeTag(tagged: JsonObject, load: LoadLarge, rewrite?: Rewrite): unknown {
  const { [TAG]: type, value = null } = tagged
  if (type === 'undefined') return undefined
  if (type === 'date' && value === null) return new Date(NaN)
  if (typeof value === 'string') {
    if (type === 'large') return decode(load(value), load, rewrite)
    if (type === 'number') return Number(value)
    if (type === 'bigint') return BigInt(value)
    if (type === 'date') return new Date(value)
    if (type === 'buffer') return Buffer.from(value, 'base64')
    if (type === 'bytes') return new Uint8Array(Buffer.from(value, 'base64'))
    if (type === 'string') return Buffer.from(value, 'base64').toString('utf16le')
  }
  const items = decode(value, load, rewrite)
  if (Array.isArray(items)) {
    if (type === 'parts') return items.flat()
    if (type === 'set') return new Set(items)
    if (type === 'map' && items.every(isPair)) return new Map(items)
    if (type === 'object' && items.every(isPair)) return Object.fromEntries(items)
  }
  throw new Refusal('damaged_journal', `the journal holds a value that cannot be read: ${clip(inspect(tagged), 200)}`)
}

function isPair(item: unknown): item is [unknown, unknown] {
  return Array.isArray(item) && item.length === 2
}
