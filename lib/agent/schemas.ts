import type { z } from 'zod'
import { messageOf, StepbookError } from '../errors.js'
import { isObject } from '../formats/json.js'
import { fromJsonSchema, isSchema, toJsonSchema, toZod, type Schema } from '../formats/schemas.js'
import type { JsonSchema } from '../providers/index.js'

/** A JSON Schema with none of these keywords accepts any value. */
const CONSTRAINT_KEYWORDS =
  /^(type|properties|additionalProperties|required|items|enum|const|\$ref|anyOf|oneOf|allOf|not)$/
const ANNOTATION_KEYWORDS = /^(\$schema|\$id|\$comment|title|description)$/

/** Zod types that JSON cannot represent, and what to use instead. */
const NOT_IN_JSON = new Map([
  ['date', 'z.iso.datetime() or z.coerce.date()'],
  ['bigint', 'z.coerce.bigint()'],
  ['map', 'z.record()'],
  ['set', 'z.array()'],
])

/** Returns a schema as JSON Schema for the model and as a zod validator. Throws `bad_option` if it is unusable. */
export function compileSchema(
  schema: Schema | JsonSchema,
  what: string,
): { json: JsonSchema; validator: z.core.$ZodType } {
  try {
    if (isSchema(schema)) {
      const validator = toZod(schema)
      return { json: toModelSchema(validator), validator }
    }
    assertJsonSchema(schema)
    return { json: schema, validator: fromJsonSchema(schema) }
  } catch (error) {
    throw new StepbookError('bad_option', `${what} is not a schema that can be checked: ${messageOf(error)}.`)
  }
}

function assertJsonSchema(schema: JsonSchema): void {
  if (containsZod(schema)) throw new Error('it is a plain object that holds zod schemas. Wrap its fields in z.object()')
  const keys = Object.keys(schema).filter((key) => !ANNOTATION_KEYWORDS.test(key))
  if (keys.length > 0 && !keys.some((key) => CONSTRAINT_KEYWORDS.test(key))) {
    throw new Error('it has no "type", so any value would fit. Write it with z.object(), or as a JSON Schema')
  }
}

function containsZod(value: unknown): boolean {
  return isSchema(value) || ((isObject(value) || Array.isArray(value)) && Object.values(value).some(containsZod))
}

/**
 * Converts to JSON Schema. Rejects a schema that no JSON value can match, since the model would be asked again until
 * its rounds ran out. A union or a `z.preprocess` may still accept JSON some other way.
 */
function toModelSchema(schema: z.core.$ZodType): JsonSchema {
  const nonJsonTypes: string[] = []
  let isPreprocessed = false
  const json = toJsonSchema(schema, ({ zodSchema, path }) => {
    const { def } = zodSchema._zod
    isPreprocessed ||= def.type === 'pipe' && def.in._zod.def.type === 'transform'
    const mayAcceptJson = ('coerce' in def && def.coerce) || path.includes('anyOf') || path.includes('oneOf')
    if (NOT_IN_JSON.has(def.type) && !mayAcceptJson) nonJsonTypes.push(def.type)
  })
  const [type] = nonJsonTypes
  if (type === undefined || isPreprocessed) return json
  throw new Error(`a model writes JSON, which z.${type}() never takes. Use ${NOT_IN_JSON.get(type)}`)
}
