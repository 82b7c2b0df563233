// What `ask` and `receive` share.
import { z } from 'zod'
import { messageOf } from '../errors.js'
import { isSchema } from '../formats/schemas.js'
import { describeIssues, readTyped } from '../formats/typed.js'
import { seconds, type Answer } from '../run/index.js'

export const waitOptionsSchema = z.strictObject({
  schema: z.custom(isSchema, 'it must be a zod schema, or a Standard Schema').optional(),
  timeoutSeconds: seconds.optional(),
  default: z.unknown().optional(),
})

/** A schema that throws rejects what came from the inbox. That would otherwise stay first there, and fail every resume. */
export async function parseAnswer<Value>(
  answer: Answer,
  schema: z.core.$ZodType<Value> | undefined,
): Promise<{ value: Value } | { fault: string }> {
  try {
    const value = 'text' in answer ? readTyped(answer.text, schema) : answer.value
    if (!schema) return { value: value as Value }
    const parsed = await z.safeParseAsync(schema, value)
    return parsed.success ? { value: parsed.data } : { fault: describeIssues(parsed.error) }
  } catch (error) {
    if (!answer.item) throw error
    return { fault: messageOf(error) }
  }
}
