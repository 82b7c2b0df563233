// What `ask` and `receive` share.
import { z } from 'zod'
import { isZodSchema, readTyped } from '../formats/typed.js'
import { seconds, type Answer } from '../run/index.js'

export const waitOptionsSchema = z.strictObject({
  schema: z.custom(isZodSchema, 'it must be a zod schema').optional(),
  timeoutSeconds: seconds.optional(),
  default: z.unknown().optional(),
})

export async function parseAnswer<Value>(
  answer: Answer,
  schema: z.core.$ZodType<Value> | undefined,
): Promise<z.ZodSafeParseResult<Value>> {
  const value = 'text' in answer ? readTyped(answer.text, schema) : answer.value
  return schema ? z.safeParseAsync(schema, value) : { success: true, data: value as Value }
}
