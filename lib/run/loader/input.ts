import { z } from 'zod'
import { Refusal } from '../../errors.js'
import { isObject } from '../../formats/json.js'
import { suggest } from '../../formats/phrases.js'
import { shapeOf } from '../../formats/schemas.js'
import { readTyped } from '../../formats/typed.js'
import { setOwn } from '../values/index.js'

/** Applies each `--set KEY=VALUE` to the input. A dot in a key goes into an object. */
export function applySets(
  input: unknown,
  sets: readonly [string, string][],
  schema: z.core.$ZodType | undefined,
): unknown {
  return sets.reduce((result, [key, text]) => withValue(result, key.split('.'), text, schema && shapeOf(schema)), input)
}

function withValue(
  target: unknown,
  [key, ...rest]: string[],
  text: string,
  schema: z.core.$ZodType | undefined,
): unknown {
  if (key === undefined) return readTyped(text, schema)
  if (target !== undefined && !isObject(target)) {
    throw new Refusal('bad_input', `--set cannot put "${key}" into ${JSON.stringify(target)}, which is not an object.`)
  }
  const copy = { ...target }
  setOwn(copy, key, withValue(Object.hasOwn(copy, key) ? copy[key] : undefined, rest, text, fieldOf(schema, key)))
  return copy
}

function fieldOf(schema: z.core.$ZodType | undefined, key: string): z.core.$ZodType | undefined {
  if (schema instanceof z.ZodOptional || schema instanceof z.ZodDefault || schema instanceof z.ZodPrefault) {
    return fieldOf(schema.unwrap(), key)
  }
  if (schema instanceof z.ZodPipe) return fieldOf(schema.in, key)
  if (schema instanceof z.ZodRecord) return schema.valueType
  if (!(schema instanceof z.ZodObject)) return undefined

  const shape: z.core.$ZodShape = schema.shape
  const field = Object.hasOwn(shape, key) ? shape[key] : schema.def.catchall
  if (field) return field
  throw new Refusal('bad_input', `--set: the flow's input has no key "${key}".${suggest(key, Object.keys(shape))}`)
}
