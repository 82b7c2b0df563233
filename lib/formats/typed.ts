import { z } from 'zod'
import { isObject, jsonIn } from './json.js'

const MAX_ISSUES = 20
const YES_OR_NO = new Map([
  ['y', true],
  ['yes', true],
  ['true', true],
  ['n', false],
  ['no', false],
  ['false', false],
])

/** Reads a value that a person typed as its schema asks. With no schema it is JSON if it parses, and text if not. */
export function readTyped(text: string, schema?: z.core.$ZodType): unknown {
  const parsed = jsonIn(text)
  const json = parsed === undefined ? text : parsed
  // A schema that takes anything says nothing about how to read.
  if (!schema || z.safeParse(schema, Symbol()).success) return json

  const candidates = [text, json, YES_OR_NO.get(text.trim().toLowerCase()) ?? json]
  const match = candidates.findIndex((candidate) => z.safeParse(schema, candidate).success)
  if (match >= 0) return candidates[match]
  // The complaint to come should be about the reading that at least has the right type.
  return z.safeParse(schema, text).error?.issues[0]?.code === 'invalid_type' ? json : text
}

/** The schema of a value as JSON Schema, for a model, a journal or a form. `override` is shown each of its parts. */
export function toJsonSchema(
  schema: z.core.$ZodType,
  override?: z.core.ToJSONSchemaParams['override'],
): z.core.JSONSchema.BaseSchema {
  const { $schema, ...rest } = z.toJSONSchema(schema, { io: 'input', unrepresentable: 'any', override })
  return rest
}

/** Whether this is a zod schema, from our copy of zod or from the user's own. */
export function isZodSchema(value: unknown): value is z.core.$ZodType {
  return isObject(value) && '_zod' in value
}

/** What is wrong with a value, in a line for each of the first faults. */
export function describeIssues({ issues }: z.core.$ZodError): string {
  const lines = issues
    .slice(0, MAX_ISSUES)
    .map(({ path, message }) => (path.length ? `${z.core.toDotPath(path)}: ${message}` : message))
  return [...lines, ...(issues.length > MAX_ISSUES ? [`and ${issues.length - MAX_ISSUES} more`] : [])].join('\n')
}
