import { z } from 'zod'
import { messageOf, StepbookError } from '../errors.js'
import { isObject } from '../formats/json.js'
import { isZodSchema, toJsonSchema } from '../formats/typed.js'
import type { JsonSchema } from '../providers/index.js'

/** A JSON Schema that has none of these takes any value. */
const TELLING = /^(type|properties|additionalProperties|required|items|enum|const|\$ref|anyOf|oneOf|allOf|not)$/
const REMARKS = /^(\$schema|\$id|\$comment|title|description)$/

/** What no JSON can be, and what to write instead. */
const NOT_IN_JSON = new Map([
  ['date', 'z.iso.datetime() or z.coerce.date()'],
  ['bigint', 'z.coerce.bigint()'],
  ['map', 'z.record()'],
  ['set', 'z.array()'],
])

/** A schema as a model is shown it, and as values are checked against it. Throws `bad_option` if it is of no use. */
export function bothForms(
  schema: z.core.$ZodType | JsonSchema,
  what: string,
): { json: JsonSchema; validator: z.core.$ZodType } {
  try {
    if (isZodSchema(schema)) return { json: forModel(schema), validator: schema }
    assertJsonSchema(schema)
    return { json: schema, validator: z.fromJSONSchema(schema) }
  } catch (error) {
    throw new StepbookError('bad_option', `${what} is not a schema that can be checked: ${messageOf(error)}.`)
  }
}

function assertJsonSchema(schema: JsonSchema): void {
  if ('_def' in schema) throw new Error('it is from zod 3. Use the z that stepbook exports')
  if (holdsZod(schema)) throw new Error('it is a plain object that holds zod schemas. Wrap its fields in z.object()')
  const keys = Object.keys(schema).filter((key) => !REMARKS.test(key))
  if (keys.length > 0 && !keys.some((key) => TELLING.test(key))) {
    throw new Error('it has no "type", so any value would fit. Write it with z.object(), or as a JSON Schema')
  }
}

function holdsZod(value: unknown): boolean {
  return isZodSchema(value) || ((isObject(value) || Array.isArray(value)) && Object.values(value).some(holdsZod))
}

/**
 * Refuses a schema that no JSON can fit, for which a model would be asked until its rounds ran out. A union or a
 * `z.preprocess` may have another way in.
 */
function forModel(schema: z.core.$ZodType): JsonSchema {
  const unfit: string[] = []
  let isPreprocessed = false
  const json = toJsonSchema(schema, ({ zodSchema, path }) => {
    const { def } = zodSchema._zod
    isPreprocessed ||= def.type === 'pipe' && def.in._zod.def.type === 'transform'
    const hasWayIn = ('coerce' in def && def.coerce) || path.includes('anyOf') || path.includes('oneOf')
    if (NOT_IN_JSON.has(def.type) && !hasWayIn) unfit.push(def.type)
  })
  const [type] = unfit
  if (type === undefined || isPreprocessed) return json
  throw new Error(`a model writes JSON, which z.${type}() never takes. Use ${NOT_IN_JSON.get(type)}`)
}
