import { isObject } from './json.js'

const SECRET_NAME = /(^|_)(KEYS?|TOKEN|SECRET|PASS|PAT|CREDENTIALS?)(_|$)|APIKEY|PASSW(OR)?D|PASSPHRASE/i
const LOCATION_NAME = /_(FILE|PATH|DIR|URL|NAME)$/i
/** Captures the user name too, since the password alone may be an ordinary word such as `postgres`. */
const LOGIN_IN_URL = /^[\w+.-]+:\/\/([^/:@\s]*:[^/@\s]+)@/
/** PostgreSQL's URLs may also have the password as a parameter. Its name is captured for the same reason. */
const PASSWORD_IN_QUERY = /^[\w+.-]+:\/\/\S*?[?&](password=[^&#\s]+)/
/** Shorter values are settings such as `true`, and masking them would mangle ordinary text. */
const MIN_SECRET_LENGTH = 8
/** A value such as `postgres`, which also occurs in ordinary text. A generated password of letters is longer. */
const ORDINARY_WORD = /^[A-Za-z][a-z]{0,14}$/
/** A word also starts after an escape (`\n`, `%3D` or a colour), and after an option such as `-p`. */
const WORD_START = String.raw`(?:(?<!\w-?)|(?<=\\[a-z]|%[\dA-Fa-f]{2}|\[[\d;]{0,20}[mK]|(?:^|[\s"'])-[A-Za-z]))`
const WORD_END = String.raw`(?!-?\w)`
/** The most characters before a secret that its pattern looks at. */
export const LOOKBEHIND = 22

export interface Secret {
  value: string
  /** The replacement text, such as `[masked GITHUB_TOKEN]`. */
  mask: string
}

/** The values of variables that are named like keys, tokens or passwords, and the logins in URLs, longest first. */
export function secretsOf(env: NodeJS.ProcessEnv = process.env): Secret[] {
  const secretIn = (name: string, value = ''): string =>
    SECRET_NAME.test(name) && !LOCATION_NAME.test(name)
      ? value.trim()
      : ((LOGIN_IN_URL.exec(value) ?? PASSWORD_IN_QUERY.exec(value))?.[1] ?? '')
  return Object.keys(env)
    .map((name) => ({ value: secretIn(name, env[name]), mask: `[masked ${name}]` }))
    .filter(({ value }) => value.length >= MIN_SECRET_LENGTH)
    .sort((a, b) => b.value.length - a.value.length)
}

/** Whether a secret is masked only as a whole word, so that `postgres` leaves `postgresql` and `node-postgres` alone. */
export function isOrdinaryWord(value: string): boolean {
  return ORDINARY_WORD.test(value)
}

/** The source of a regular expression that matches a secret wherever it is to be masked. */
export function patternOf(value: string): string {
  return isOrdinaryWord(value) ? WORD_START + value + WORD_END : value.replace(/\W/g, '\\$&')
}

/** Replaces each secret with its mask. By default they are those of this process's environment. */
export function maskText(text: string, secrets: readonly Secret[] = secretsOf()): string {
  return secrets.reduce(
    (masked, { value, mask }) =>
      masked.replaceAll(isOrdinaryWord(value) ? new RegExp(patternOf(value), 'g') : value, () => mask),
    text,
  )
}

/** Masks secrets even inside longer words. Recorded inputs have this form, so a change to it would break resumes. */
export function maskSubstrings(text: string, secrets: readonly Secret[]): string {
  return secrets.reduce((masked, { value, mask }) => masked.replaceAll(value, () => mask), text)
}

/** A copy of plain data with the secrets in its text and its bytes masked. */
export function maskData(data: unknown, secrets: readonly Secret[] = secretsOf()): unknown {
  if (secrets.length === 0) return data
  const copies = new Map<object, unknown>()
  const visit = (value: unknown, depth: number): unknown => {
    if (typeof value === 'string') return maskText(value, secrets)
    if (typeof value !== 'object' || value === null) return value
    if (value instanceof Uint8Array) return maskBytes(value, secrets)
    // A cyclic or too deeply nested value is left as it is. The journal then rejects it, and names its path.
    if (copies.has(value) || depth > 1000) return copies.get(value) ?? value
    copies.set(value, value)
    const copy = copyOf(value, (item) => visit(item, depth + 1))
    copies.set(value, copy)
    return copy
  }
  return visit(data, 0)
}

function maskBytes(bytes: Uint8Array, secrets: readonly Secret[]): Uint8Array {
  const given = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length)
  const present = secrets.filter(({ value }) => given.includes(value))
  if (present.length === 0) return bytes
  // Latin-1 gives each byte a character of its own, so the bytes around a secret stay as they are.
  const asBytes = present.map(({ value, mask }) => ({ value: Buffer.from(value).toString('latin1'), mask }))
  const masked = Buffer.from(maskText(given.toString('latin1'), asBytes), 'latin1')
  return Buffer.isBuffer(bytes) ? masked : new Uint8Array(masked)
}

function copyOf(value: object, visit: (item: unknown) => unknown): unknown {
  const pair = ([key, item]: [unknown, unknown]): [unknown, unknown] => [visit(key), visit(item)]
  if (Array.isArray(value)) return value.map(visit)
  if (value instanceof Set) return new Set([...value].map(visit))
  if (value instanceof Map) return new Map([...value].map(pair))
  const prototype: unknown = Object.getPrototypeOf(value)
  const isPlain = isObject(value) && (prototype === Object.prototype || prototype === null)
  return isPlain ? Object.fromEntries(Object.entries(value).map(pair)) : value
}
