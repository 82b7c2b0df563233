import { z } from 'zod'
import { messageOf } from '../errors.js'
import { describeIssues } from '../formats/typed.js'

/** Parses a final answer against its schema, or returns what is wrong with it. */
export async function readAnswer(
  text: string,
  schema: z.core.$ZodType | undefined,
): Promise<{ value: unknown } | { fault: string }> {
  if (!schema) return { value: text }
  const json = findJson(text)
  // A model that is asked for a bare string or one of a few words often leaves out the quotes.
  const parsed = await z.safeParseAsync(schema, 'value' in json ? json.value : text.trim())
  if (parsed.success) return { value: parsed.data }
  const fault =
    'value' in json ? `does not fit the schema:\n${describeIssues(parsed.error)}` : `is not JSON: ${json.error}`
  return { fault }
}

/** Parses the whole text as JSON, else its last code block, else the span between its outermost brackets. */
function findJson(text: string): { value: unknown } | { error: string } {
  const fenced = [...text.matchAll(/```(?:json)?\s*\n([^]*?)```/g)].at(-1)?.[1]
  const bracketed = text.slice(text.search(/[[{]/), Math.max(text.lastIndexOf('}'), text.lastIndexOf(']')) + 1)
  let error: string | undefined
  for (const candidate of [text, fenced ?? '', bracketed]) {
    try {
      return { value: JSON.parse(candidate) }
    } catch (thrown) {
      error ??= messageOf(thrown)
    }
  }
  return { error: error ?? '' }
}
