import { z } from 'zod'
import { sandboxSchema, type SandboxSettings } from '../envelope.js'
import { isObject } from '../formats/json.js'
import type { Content, Effort, JsonSchema, ModelChoice } from '../providers/index.js'
import {
  modelSchema,
  positiveCount,
  retriesSchema,
  scopeOptions,
  type Retries,
  type ScopeOptions,
} from '../run/index.js'
import { toolSchema, type Tool } from './tool.js'

/** One message of a prompt. Only user messages may contain images. */
type PromptMessage = { role: 'user'; content: string | Content[] } | { role: 'assistant'; content: string }

/** A user message as text, or a conversation that ends with a user message. */
export type Prompt = string | PromptMessage[]

/** Options for `agent()`. */
export interface AgentOptions extends ScopeOptions {
  prompt: Prompt
  system?: string
  /** Tools that the envelope does not allow are not offered to the model. */
  tools?: readonly Tool[]
  /** The schema of the answer. An invalid answer is sent back to the model, which costs a round. */
  output?: z.core.$ZodType | JsonSchema
  /** Default: the run's model. */
  model?: ModelChoice
  /** Agents that name the same thread continue one conversation, one at a time. */
  thread?: string
  /** The maximum number of model calls for this agent. Default 20. */
  maxRounds?: number
  /** The output token limit per reply. Default: the lesser of 8,192 and a quarter of the envelope's output cap. */
  maxOutputTokens?: number
  effort?: Effort
  /** Provider-specific fields for the request body. They cannot raise the output cap. */
  providerFields?: Record<string, unknown>
  /** Retries for each model call that fails with a transient error. Default 4. */
  retries?: Retries
  /** Tightens the envelope's sandbox for this agent's commands. */
  sandbox?: SandboxSettings
}

const text = z.string('it must be text')

export const contentSchema = z.union([
  z.strictObject({ type: z.literal('text'), text }),
  z.strictObject({
    type: z.literal('image'),
    mediaType: text,
    data: z.union([text, z.custom<Uint8Array>((data) => data instanceof Uint8Array)]),
  }),
])

const promptSchema = z.union(
  [
    text.min(1, 'it must not be empty'),
    z
      .array(
        z.union([
          z.strictObject({ role: z.literal('user'), content: z.union([text, z.array(contentSchema)]) }),
          z.strictObject({ role: z.literal('assistant'), content: text }),
        ]),
      )
      .refine((messages) => messages.at(-1)?.role === 'user', 'it must end with a user message'),
  ],
  "it must be text, or a list of { role: 'user' or 'assistant', content }",
)

export const agentOptionsSchema = z.strictObject(
  {
    ...scopeOptions,
    prompt: promptSchema,
    system: text.optional(),
    tools: z
      .array(toolSchema, 'it must be a list of tools')
      .refine((tools) => new Set(tools.map(({ name }) => name)).size === tools.length, 'no two may share a name')
      .optional(),
    output: z.custom(isObject, 'it must be a zod schema or a JSON Schema').optional(),
    model: modelSchema.optional(),
    thread: text.optional(),
    maxRounds: positiveCount.optional(),
    maxOutputTokens: positiveCount.optional(),
    effort: z
      .enum(
        ['none', 'minimal', 'low', 'medium', 'high', 'xhigh', 'max'],
        'it must be none, minimal, low, medium, high, xhigh or max',
      )
      .optional(),
    providerFields: z.custom(isObject, 'it must be an object').optional(),
    retries: retriesSchema.optional(),
    sandbox: sandboxSchema.optional(),
  },
  'it must be an object with a prompt',
)
