import { z } from 'zod'
import { limitsSchema, sandboxSchema, type SandboxSettings } from '../envelope.js'
import { isObject } from '../formats/json.js'
import type { Schema } from '../formats/schemas.js'
import type { Effort, JsonSchema, ModelChoices, ToolChoice } from '../providers/index.js'
import {
  modelSchema,
  positiveCount,
  retriesSchema,
  scopeOptions,
  type Retries,
  type ScopeOptions,
} from '../run/index.js'
import type { AiSdkTool } from './ai-sdk-tool.js'
import { contentSchema, messageSchema, type Message, type PromptMessage } from './messages.js'
import { anySchema, toolSchema, type Tool } from './tool.js'

/** A user message as text, or a conversation that ends with a user message. */
export type Prompt = string | PromptMessage[]

/** A list of tools, or an object of them by name, as the AI SDK keeps its own. */
export type Tools = readonly Tool[] | Readonly<Record<string, Tool | AiSdkTool>>

/** The options of a model call, which `agent()` and `generate()` share. */
export interface CallOptions {
  system?: string
  /** Tools that the envelope does not allow are not offered to the model. */
  tools?: Tools
  /** Default: `auto`. An agent forces a call only in its first round. */
  toolChoice?: ToolChoice
  /** Offers the provider's own web search, if the envelope allows `web_search`. Default `maxUses`: 5 a call. */
  webSearch?: boolean | { maxUses: number }
  /** The schema of the answer. An agent sends an invalid answer back to the model, and `generate` throws `bad_output`. */
  output?: Schema | JsonSchema
  /** Default: the run's model. In a list, each stands in for those before it when a call to them fails. */
  model?: ModelChoices
  /** The output token limit per reply. Default: the lesser of 8,192 and a quarter of the envelope's output cap. */
  maxOutputTokens?: number
  effort?: Effort
  temperature?: number
  /** Provider-specific fields for the request body. They cannot raise the output cap. */
  providerFields?: Record<string, unknown>
  /** Retries for each model call that fails with a transient error. Default 4. */
  retries?: Retries
}

/** Options for `generate()`. It takes `messages` or a `prompt`. */
export interface GenerateOptions extends CallOptions, Pick<ScopeOptions, 'limits'> {
  messages?: readonly Message[]
  prompt?: Prompt
}

/** Options for `agent()`. */
export interface AgentOptions extends CallOptions, ScopeOptions {
  prompt: Prompt
  /** Agents that name the same thread continue one conversation, one at a time. */
  thread?: string
  /** The maximum number of model calls for this agent. Default 20. */
  maxRounds?: number
  /** Tightens the envelope's sandbox for this agent's commands. */
  sandbox?: SandboxSettings
}

const text = z.string('it must be text')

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

const toolList = z
  .array(toolSchema, 'it must be a list of tools')
  .refine((tools) => new Set(tools.map(({ name }) => name)).size === tools.length, 'no two may share a name')

/** The AI SDK's tools in an object are checked as they are converted, and any of ours as a list. */
export const toolsSchema = z.preprocess((tools) => {
  if (!isObject(tools) || 'run' in tools) return tools
  return Object.values(tools).filter((each) => !isObject(each) || !('inputSchema' in each || 'execute' in each))
}, toolList)

const callOptions = {
  system: text.optional(),
  tools: toolsSchema.optional(),
  toolChoice: z
    .union(
      [z.enum(['auto', 'none', 'required']), z.strictObject({ tool: text })],
      "it must be 'auto', 'none', 'required' or { tool: NAME }",
    )
    .optional(),
  webSearch: z
    .union([z.boolean(), z.strictObject({ maxUses: positiveCount })], 'it must be true, or { maxUses }')
    .optional(),
  output: anySchema.optional(),
  model: modelSchema.optional(),
  maxOutputTokens: positiveCount.optional(),
  effort: z
    .enum(
      ['none', 'minimal', 'low', 'medium', 'high', 'xhigh', 'max'],
      'it must be none, minimal, low, medium, high, xhigh or max',
    )
    .optional(),
  temperature: z.number('it must be a number, 0 or more').min(0, 'it must be a number, 0 or more').optional(),
  providerFields: z.custom(isObject, 'it must be an object').optional(),
  retries: retriesSchema.optional(),
}

export const agentOptionsSchema = z.strictObject(
  {
    ...scopeOptions,
    ...callOptions,
    prompt: promptSchema,
    thread: text.optional(),
    maxRounds: positiveCount.optional(),
    sandbox: sandboxSchema.optional(),
  },
  'it must be an object with a prompt',
)

export const generateOptionsSchema = z.strictObject(
  {
    ...callOptions,
    limits: limitsSchema.optional(),
    prompt: promptSchema.optional(),
    messages: z.array(messageSchema, 'it must be a list of messages').min(1, 'it must not be empty').optional(),
  },
  'it must be an object with messages or a prompt',
)
