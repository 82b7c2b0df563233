import { z } from 'zod'

const count = z.int('it must be a whole number, 0 or more').min(0, 'it must be a whole number, 0 or more')
const amount = z.number('it must be a number, 0 or more').min(0, 'it must be a number, 0 or more')
const text = z.string('it must be text in quotes').min(1, 'it must not be empty')
const flag = z.boolean('it must be true or false')
const texts = z.array(text, 'it must be a list, such as []')
const section = { error: 'it must be an object, in braces' }

const caps = {
  max_rounds: count,
  max_tool_calls: count,
  max_input_tokens: count,
  max_output_tokens: count,
  max_usd: amount.optional(),
  max_seconds: amount.optional(),
  max_steps: count.optional(),
}

export const limitsSchema = z.strictObject(caps, section).partial()

export const amountSchema = z
  .strictObject(
    { usd: amount, rounds: count, tool_calls: count, input_tokens: count, output_tokens: count },
    'it must be an object, such as { usd: 0.05 }',
  )
  .partial()

const priceSchema = z.strictObject(
  {
    input: amount,
    output: amount,
    cache_read: amount.optional(),
    cache_write: amount.optional(),
    web_search: amount.optional(),
  },
  section,
)

export const sandboxSchema = z
  .strictObject(
    {
      mode: z.enum(['required', 'preferred', 'off'], 'it must be "required", "preferred" or "off"'),
      network: flag,
      gpu: flag,
      env: texts,
      read: texts,
      write: texts,
      hide: texts,
      show: texts,
    },
    section,
  )
  .partial()

const exactName = text.refine((name) => !name.includes('*'), 'it must be the exact name of a tool, with no *')

const sharedBudgetSchema = z.strictObject(
  {
    name: text.refine(
      (name) => Buffer.byteLength(name) <= 80 && name.isWellFormed(),
      'it must be text of up to 80 bytes',
    ),
    max_usd: amount,
    per: z.enum(['day', 'month'], 'it must be "day" or "month"').optional(),
  },
  section,
)

export const envelopeSchema = z.strictObject(
  {
    $schema: text.optional(),
    ...caps,
    shared_budget: sharedBudgetSchema.optional(),
    on_breach: z.literal('abort', 'it must be "abort"').optional(),
    allowed_tools: z.array(exactName, 'it must be a list of tool names, such as [] or ["repo.read"]'),
    forbidden_tools: texts.optional(),
    prices: z.record(z.string(), priceSchema, section).optional(),
    sandbox: sandboxSchema.optional(),
    artifacts: texts.optional(),
    flow: text.optional(),
    model: text.optional(),
  },
  section,
)

/** What a run may spend and do. Caps are totals for the whole run, and 0 means none allowed. */
export type Envelope = z.infer<typeof envelopeSchema>

/** Whether the envelope has a cap that cannot be held without knowing what each call costs. */
export function capsDollars({ max_usd, shared_budget }: Envelope): boolean {
  return max_usd !== undefined || shared_budget !== undefined
}

/** Caps on one step and all that is inside it. They can only tighten the envelope's. */
export type Limits = z.infer<typeof limitsSchema>

/** What a step reserves or charges, in the journal's own field names. */
export type Amount = z.infer<typeof amountSchema>

/** The envelope's `sandbox`, or the part of it that a step tightens. */
export type SandboxSettings = z.infer<typeof sandboxSchema>
