import { z } from 'zod'
import { jsonIn } from '../../formats/json.js'
import { normalizeUsage, type Draft, type Json } from '../protocols/index.js'
import { numberIn, type Dialect } from './dialect.js'

const STAND_IN_DIMENSIONS = 8

const Body = z.object({
  data: z.array(z.unknown()),
  usage: z
    .object({ prompt_tokens: z.number().optional(), total_tokens: z.number().optional() })
    .optional()
    .catch(undefined),
})

/** OpenAI's embeddings, which have input and no output. */
export const embeddings: Dialect = {
  read(body) {
    const texts = inputsOf(body).map((input) => (typeof input === 'string' ? input : JSON.stringify(input)))
    const messages = texts.map((text) => ({ role: 'user' as const, content: [{ type: 'text' as const, text }] }))
    return { prompt: { messages, tools: [] }, maxOutputTokens: 0, minOutputTokens: 0 }
  },
  limit: (body) => body,
  isProvisional: () => false,

  write({ usage: { inputTokens } }, body) {
    const vector = new Float32Array(numberIn(body.dimensions) ?? STAND_IN_DIMENSIONS).fill(1)
    const embedding = body.encoding_format === 'base64' ? Buffer.from(vector.buffer).toString('base64') : [...vector]
    const data = inputsOf(body).map((_input, index) => ({ object: 'embedding', index, embedding }))
    const usage = { prompt_tokens: inputTokens, total_tokens: inputTokens }
    return { whole: { object: 'list', model: body.model, data, usage }, events: [] }
  },
}

/** Reads the usage from the body of a reply. */
export function decodeEmbeddings(text: string): Draft {
  const body = jsonIn(text)
  const { data } = Body.safeParse(body)
  if (!data) return { parts: [], warnings: [], error: body ?? text }
  const inputTokens = data.usage?.prompt_tokens ?? data.usage?.total_tokens ?? 0
  return { parts: [], warnings: [], stop: 'end', usage: normalizeUsage({ inputTokens, outputTokens: 0 }) }
}

/** An input is a text or a list of tokens, and `input` is one of those or a list of them. */
function inputsOf({ input }: Json): unknown[] {
  return Array.isArray(input) && typeof input[0] !== 'number' ? input : [input ?? '']
}
