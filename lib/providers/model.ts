import { StepbookError } from '../errors.js'

/** A piece of a prompt or of a tool result. `data` is raw bytes or a base64 string. */
export type Content =
  | { type: 'text'; text: string }
  | { type: 'image'; mediaType: string; data: Uint8Array | string }
  | { type: 'file'; mediaType: 'application/pdf'; data: Uint8Array | string; name?: string }

/**
 * Protocol-specific data that must be sent back with a part, such as a signature. It is plain JSON, never repeats the
 * part's text or input, and is sent only to the model that produced it.
 */
type Native = Record<string, unknown>

/** A request to run a tool. If its arguments were not JSON, `input` is `{}` and `malformed` holds their text. */
export interface ToolCall {
  type: 'call'
  id: string
  name: string
  input: unknown
  malformed?: string
  native?: Native
}

interface TextPart {
  type: 'text'
  text: string
  /** Progress commentary from the model, which is not part of the answer. */
  commentary?: true
  native?: Native
}

/** A web search that the provider ran itself. `text` is the query, and `sources` are the URLs that it found. */
interface SearchPart {
  type: 'search'
  text: string
  sources?: string[]
  native?: Native
}

/** A piece of a model's reply. */
export type Part = TextPart | { type: 'reasoning'; text: string; native?: Native } | SearchPart | ToolCall

/** One provider-neutral message, as a model receives it. */
export type ModelMessage =
  | { role: 'user'; content: Content[] }
  | { role: 'assistant'; parts: Part[]; model?: string }
  | { role: 'tool'; callId: string; name: string; content: Content[]; isError: boolean }

export type JsonSchema = Record<string, unknown>

/** A tool as the model sees it. */
export interface ToolSpec {
  name: string
  description: string
  schema: JsonSchema
}

/** Provisional text from a reply that is still streaming. */
export interface Delta {
  type: 'text' | 'reasoning'
  text: string
}

/** Reasoning effort. Each model supports a subset. */
export type Effort = 'none' | 'minimal' | 'low' | 'medium' | 'high' | 'xhigh' | 'max'

/** Whether the model may call a tool, must call one, or must call this one. */
export type ToolChoice = 'auto' | 'none' | 'required' | { tool: string }

/** A provider-neutral request to a model. */
export interface ModelRequest {
  /** The id of the step that makes this call. */
  step: string
  /** 1 for the first attempt of that step. */
  attempt: number
  system?: string
  messages: ModelMessage[]
  tools: ToolSpec[]
  /** The final answer must be JSON that fits this schema. The caller validates it. */
  outputSchema?: JsonSchema
  /** This reply must be the final answer. A model that cannot enforce the schema alongside tools may omit them. */
  mustAnswer?: boolean
  /** What the envelope has reserved for this reply, reasoning included. A model must not generate more. */
  maxOutputTokens: number
  effort?: Effort
  temperature?: number
  toolChoice?: ToolChoice
  /** How many of the provider's own web searches the envelope has reserved for this reply. */
  maxWebSearches?: number
  /** Provider-specific fields for the request body. */
  providerFields?: Record<string, unknown>
  signal: AbortSignal
  onDelta?: (delta: Delta) => void
}

/** Usage as the provider reports it. Input includes cached tokens, and output includes reasoning. */
export interface Usage {
  inputTokens: number
  outputTokens: number
  cacheReadTokens?: number
  cacheWriteTokens?: number
  reasoningTokens?: number
  webSearches?: number
  /** The cost that the provider reports. */
  usd?: number
}

/** A model's complete reply to one request. */
export interface Reply {
  parts: Part[]
  /** `length`: truncated by the output cap. `pause`: resend the conversation to continue. Tool calls are `end`. */
  stop: 'end' | 'length' | 'refusal' | 'pause'
  /** Omitted if the provider reported none. */
  usage?: Usage
  /** The cost that the provider reports, if it came without usable token counts. */
  usd?: number
  /** Anything unusual about the reply. Each warning is journaled. */
  warnings?: { code: string; message: string }[]
}

/** A scripted reply also records which turn it was, so that a resume continues from the next. */
export type PlayedReply = Reply & { turn?: number }

/** Limits on the requests to a model, which all runs in the process share. */
export interface RateLimits {
  /** The maximum number of requests in flight. */
  concurrency?: number
  /** The maximum number of requests per minute. They are spaced evenly, and each retry counts as one. */
  requestsPerMinute?: number
}

/** The interface that a model implements. `generate` makes one attempt: the runner handles retries and metering. */
export interface Model extends RateLimits {
  /** `PROVIDER:ID`, as journaled and as looked up in `prices`. */
  name: string
  /** The size of the context window, if known. */
  contextTokens?: number
  /** The lowest output cap that the provider accepts. Default 1. */
  minOutputTokens?: number
  generate(request: ModelRequest): Promise<Reply>
}

/** A built-in provider's model with custom settings. */
export interface ModelConfig extends RateLimits {
  /** `PROVIDER:ID` */
  name: string
  baseUrl?: string
  /** A function is called for each request, so it can return a token that expires. */
  apiKey?: string | (() => string | Promise<string>)
  /** Added to each request. They are never journaled. */
  headers?: Record<string, string>
  contextTokens?: number
  /** How long to wait for a reply to begin. */
  firstByteSeconds?: number
  /** How long a reply that has begun may be silent. */
  idleSeconds?: number
}

/** What the runner needs to know about a failed call in order to retry it and charge for it. */
export interface ModelFailure {
  /** Whether the same request might succeed later. */
  transient: boolean
  /** False only if the request is known to have been rejected, or never sent, before any generation. */
  billed: boolean
  retryAfterSeconds?: number
  /** The provider's final usage, if it was reported despite the failure. */
  usage?: Usage
  /** The parts received before the failure. They are journaled, and never used as a result. */
  partial?: Part[]
  cause?: unknown
}

/** A failed call to a model. The code `context_overflow` makes an agent compact its conversation and try again. */
export class ModelError extends StepbookError {
  override name = 'ModelError'
  readonly failure: Omit<ModelFailure, 'cause'>

  constructor(code: string, message: string, { cause, ...failure }: ModelFailure) {
    super(code, message, cause === undefined ? undefined : { cause })
    this.failure = failure
  }
}

/** The error for `webSearch` with a model that cannot bound its searches. */
export function noWebSearch(model: string): ModelError {
  const message = `${model}: webSearch needs a built-in anthropic, openai or xai model. Give it a search tool instead.`
  return new ModelError('no_web_search', message, { transient: false, billed: false })
}
