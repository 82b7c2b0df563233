import { toJsonSchema } from '../../formats/schemas.js'
import type { z } from '../../index.js'

const DECIMAL = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i
const NOT_FINITE = /^[+-]?(nan|inf|infinity)$/i
const MISSING = /^(na|n\/a|nan|null|none|\?)?$/i

/** Whether text is one of the usual ways to say that there is no value. */
export function isMissing(text: string): boolean {
  return MISSING.test(text)
}

/** Parses a number. Unlike `Number`, it does not read a blank as 0, and it accepts Python's `nan` and `inf`. */
export function numberIn(text: string): number | undefined {
  if (DECIMAL.test(text)) return Number(text)
  return NOT_FINITE.test(text) ? NaN : undefined
}

/** A cell as text, whether it came from CSV or from JSON. */
export function textOf(cell: unknown): string {
  return typeof cell === 'string' ? cell : cell === undefined || cell === null ? '' : JSON.stringify(cell)
}

/** Returns a function that converts a cell to a number or a list if this schema expects one, since CSV has no types. */
export function cellReader(schema: z.core.$ZodType): (text: string) => unknown {
  const { type } = jsonSchemaOf(schema)
  if (type === 'array') return (text) => listIn(text) ?? text
  return type === 'number' || type === 'integer' ? (text) => numberIn(text) ?? text : (text) => text
}

/** The JSON Schema of what a zod schema takes, for a prompt. */
export function jsonSchemaOf(schema: z.core.$ZodType): z.core.JSONSchema.BaseSchema {
  // Every whole number comes with these bounds, which would only distract a model.
  return toJsonSchema(schema, ({ jsonSchema }) => {
    if (jsonSchema.minimum === Number.MIN_SAFE_INTEGER) delete jsonSchema.minimum
    if (jsonSchema.maximum === Number.MAX_SAFE_INTEGER) delete jsonSchema.maximum
  })
}

/** Parses a JSON list. A list of numbers may also hold `nan` or `inf`, so that its error can name them. */
function listIn(text: string): unknown {
  try {
    return JSON.parse(text)
  } catch {
    const numbers = /^\[(.*)\]$/s
      .exec(text)?.[1]
      ?.split(',')
      .map((item) => numberIn(item.trim()))
    return numbers?.includes(undefined) ? undefined : numbers
  }
}
