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

/** A message of a prompt. Only the user's may hold images. */
type PromptMessage = { role: 'user'; content: string | Content[] } | { role: 'assistant'; content: string }

/** The user's words, or a conversation that ends with them. */
export type Prompt = string | PromptMessage[]

/** What `agent()` takes. */
export interface AgentOptions extends ScopeOptions {
  prompt: Prompt
  system?: string
  /** Those that the envelope does not allow are not offered. */
  tools?: readonly Tool[]
  /** The schema of the answer. An answer that does not fit goes back to the model, which costs a round. */
  output?: z.core.$ZodType | JsonSchema
  /** Default: the run's. */
  model?: ModelChoice
  /** Agents that name the same thread continue one conversation, one at a time. */
  thread?: string
  /** The most model calls that this agent may make. Default 20. */
  maxRounds?: number
  /** The most that one reply may take. Default: the lesser of 8,192 and a quarter of the envelope's output cap. */
  maxOutputTokens?: number
  effort?: Effort
  /** Fields for the request's body that only this provider knows. They cannot lift the output cap. */
  providerFields?: Record<string, unknown>
  /** For each model call that fails in a way that may pass. Default 4. */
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
      .refine((messages) => messages.at(-1)?.role === 'user', "it must end with a message of the user's"),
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
