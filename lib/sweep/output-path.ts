import { Refusal } from '../errors.js'
import { isObject } from '../formats/json.js'

/** `.key`, `[0]` or `["any key"]`. */
const SEGMENT = /\.([^.[\]]+)|\.?\[(?:(\d+)|"([^"]*)")\]/gy
const MAX_DEPTH = 4

/** The keys in a path such as `scores[0].f1`. As in jq, it may begin with a dot, and a dot alone is the whole value. */
export function parsePath(path: string): string[] {
  if (path === '.') return []
  const text = /^[.[]/.test(path) ? path : `.${path}`
  const segments = [...text.matchAll(SEGMENT)]
  if (segments.map(([whole]) => whole).join('') !== text) {
    throw new Refusal(
      'bad_path',
      `"${path}" is not a path. Write one such as score or checks[0].passed, or . for the whole output.`,
    )
  }
  return segments.map(([, key, index, quoted]) => key ?? index ?? quoted ?? '')
}

export function valueAt(value: unknown, keys: readonly string[]): unknown {
  return keys.reduce((inner, key) => {
    if (inner instanceof Map) return inner.get(key) as unknown
    return typeof inner === 'object' && inner !== null && Object.hasOwn(inner, key)
      ? Reflect.get(inner, key)
      : undefined
  }, value)
}

/** Whether a value can be averaged. A boolean counts as 1 or 0. */
export function isScore(value: unknown): value is number | boolean {
  return typeof value === 'boolean' || Number.isFinite(value)
}

/** The paths that lead to a score in this value, to suggest. A list is represented by its first item. */
export function pathsToScores(value: unknown, path = '', depth = 0): string[] {
  if (isScore(value)) return [path || '.']
  if (depth === MAX_DEPTH) return []
  if (Array.isArray(value)) return pathsToScores(value[0], `${path}[0]`, depth + 1)
  return Object.entries(isObject(value) ? value : {}).flatMap(([key, item]) => {
    const segment = /^[^.[\]]+$/.test(key) ? `${path && '.'}${key}` : `["${key}"]`
    return pathsToScores(item, path + segment, depth + 1)
  })
}
