import { z } from 'zod'
import { jsonIn } from './json.js'
import { shapeOf } from './schemas.js'

const MAX_ISSUES = 20
const YES_OR_NO = new Map([
  ['y', true],
  ['yes', true],
  ['true', true],
  ['n', false],
  ['no', false],
  ['false', false],
])

/** Parses typed text according to a schema. With no schema it is JSON if it parses, and text if not. */
export function readTyped(text: string, given?: z.core.$ZodType): unknown {
  const schema = given && shapeOf(given)
  const parsed = jsonIn(text)
  const json = parsed === undefined ? text : parsed
  // A schema that accepts anything says nothing about how to parse.
  if (!schema || mayAccept(schema, Symbol())) return json

  const candidates = [text, json, YES_OR_NO.get(text.trim().toLowerCase()) ?? json]
  const match = candidates.findIndex((candidate) => mayAccept(schema, candidate))
  if (match >= 0) return candidates[match]
  // Nothing fits. Return the candidate of the right type, so that the validation error is about that one.
  return z.safeParse(schema, text).error?.issues[0]?.code === 'invalid_type' ? json : text
}

/** A value that gets as far as an async refinement is of the right type. */
function mayAccept(schema: z.core.$ZodType, value: unknown): boolean {
  try {
    return z.safeParse(schema, value).success
  } catch (error) {
    if (error instanceof Error && error.constructor.name === z.core.$ZodAsyncError.name) return true
    throw error
  }
}

/** Formats the first validation issues, one on each line. */
export function describeIssues({ issues }: z.core.$ZodError): string {
  const lines = issues
    .slice(0, MAX_ISSUES)
    .map(({ path, message }) => (path.length ? `${z.core.toDotPath(path)}: ${message}` : message))
  return [...lines, ...(issues.length > MAX_ISSUES ? [`and ${issues.length - MAX_ISSUES} more`] : [])].join('\n')
}
