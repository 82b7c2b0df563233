import { hash } from 'node:crypto'
import { isObject } from './json.js'

/** SHA-256, in hex. */
export function sha256(content: string | Buffer): string {
  return hash('sha256', content)
}

/** A short hash of JSON data that ignores the order of keys. */
export function digestOf(data: unknown): string {
  const sorted = (_key: string, value: unknown): unknown =>
    isObject(value) ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value
  return sha256(JSON.stringify([data], sorted)).slice(0, 32)
}
