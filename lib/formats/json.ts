import { Refusal } from '../errors.js'
import {
  findNodeAtLocation,
  parseTree,
  printParseErrorCode,
  type Node,
  type ParseError,
} from '../inlined/jsonc-parser.js'

export type Json = null | boolean | number | string | Json[] | JsonObject
export type JsonObject = { [key: string]: Json }

/** Parsed JSON that knows the source location of each part. */
interface JsonDocument {
  value: unknown
  /** `FILE:LINE:COLUMN` of the key or item at this path, or of the nearest one that exists. */
  placeOf(path: readonly PropertyKey[]): string
}

/** Whether this is an object with keys, rather than a list or a primitive. */
export function isObject(value: Json | undefined): value is JsonObject
export function isObject(value: unknown): value is Record<string, unknown>
export function isObject(value: unknown): boolean {
  return typeof value === 'object' && value !== null && !Array.isArray(value)
}

/** The value in a text that may or may not be JSON. */
export function jsonIn(text: string): unknown {
  try {
    return JSON.parse(text)
  } catch {
    return undefined
  }
}

/**
 * Parses handwritten JSON. A syntax error, or data that parsing would lose, is rejected with its location and a fix.
 */
export function parseJson(text: string, label: string, firstLine = 1): JsonDocument {
  const locationAt = (offset: number): string => {
    const lines = text.slice(0, offset).split('\n')
    return `${label}:${firstLine + lines.length - 1}:${(lines.at(-1)?.length ?? 0) + 1}`
  }
  if (text.trim() === '') throw new Refusal('bad_json', `${label}: this is empty. It must hold JSON.`)

  const errors: ParseError[] = []
  const tree = parseTree(text, errors, { disallowComments: true, allowTrailingComma: false })
  const problem = errors[0] ? explain(errors[0], text) : tree && findDataLoss(tree, text)
  if (problem) throw new Refusal('bad_json', `${locationAt(problem.offset)}: ${problem.advice}`)

  return {
    value: JSON.parse(text),
    placeOf(path) {
      let node = tree
      for (const key of path) node = (node && typeof key !== 'symbol' && findNodeAtLocation(node, [key])) || node
      return locationAt((node?.parent?.type === 'property' ? node.parent : node)?.offset ?? 0)
    },
  }
}

interface JsonProblem {
  offset: number
  advice: string
}

const SYNTAX_ADVICE: Record<string, string> = {
  InvalidCommentToken: 'JSON has no comments. Remove this comment.',
  PropertyNameExpected: 'syntax error: expected a key in double quotes.',
  ValueExpected: 'syntax error: expected a value.',
  ColonExpected: 'syntax error: add a colon after the key.',
  CommaExpected: 'syntax error: add a comma before this.',
  CloseBraceExpected: 'syntax error: add the closing }.',
  CloseBracketExpected: 'syntax error: add the closing ].',
  EndOfFileExpected: 'syntax error: remove what follows the end of the value.',
  UnexpectedEndOfString: 'syntax error: add the closing double quote.',
  InvalidEscapeCharacter: 'syntax error: write a backslash as \\\\.',
}

function explain({ error, offset, length }: ParseError, text: string): JsonProblem {
  const token = text.slice(offset, offset + Math.min(length, 40))
  const before = text.slice(0, offset).trimEnd()
  if (/^[\]}]/.test(token) && before.endsWith(',')) {
    return { offset: before.length - 1, advice: 'JSON allows no trailing comma. Remove this comma.' }
  }
  if (token.startsWith('```')) return { offset, advice: 'this is a Markdown fence. Remove the lines of ```.' }
  if (/^(NaN|Infinity)$/.test(token)) return { offset, advice: `JSON has no ${token}. Write a number, or null.` }
  const invisible = /[^\S\t\n\r ]|\p{Cf}/u.exec(token)?.[0].codePointAt(0)
  if (invisible !== undefined && !token.startsWith('"')) {
    const code = invisible.toString(16).toUpperCase().padStart(4, '0')
    return { offset, advice: `syntax error: the invisible character U+${code}. Replace it with a plain space.` }
  }
  const kind = token.startsWith('#') ? 'InvalidCommentToken' : printParseErrorCode(error)
  const fallback = `syntax error at ${token}. Put keys and text in straight double quotes, and write numbers as digits.`
  return { offset, advice: SYNTAX_ADVICE[kind] ?? fallback }
}

/** Finds what `JSON.parse` would silently drop: the first of two equal keys, or the last digits of a long integer. */
function findDataLoss(node: Node, text: string): JsonProblem | undefined {
  const digits = node.type === 'number' ? text.slice(node.offset, node.offset + node.length) : ''
  if (/^-?\d+$/.test(digits) && !Number.isSafeInteger(Number(digits))) {
    return { offset: node.offset, advice: `${digits} is too large to be read exactly. Put it in quotes.` }
  }
  const seen = new Set<unknown>()
  for (const child of node.children ?? []) {
    if (node.type === 'object') {
      const key: unknown = child.children?.[0]?.value
      if (seen.has(key)) return { offset: child.offset, advice: `duplicate key ${JSON.stringify(key)}. Keep only one.` }
      seen.add(key)
    }
    const nested = findDataLoss(child, text)
    if (nested) return nested
  }
  return undefined
}
