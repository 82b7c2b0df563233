import { StepbookError } from '../errors.js'

/** A piece of a prompt or of a tool's result. An image's `data` is its bytes, or those in base64. */
export type Content = { type: 'text'; text: string } | { type: 'image'; mediaType: string; data: Uint8Array | string }

/**
 * What a protocol needs handed back with a part, such as a signature. It is plain JSON, never repeats the part's own
 * text or input, and is sent only to the model that made it.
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
  /** The model says this while it works, and it is no part of the answer. */
  commentary?: true
  native?: Native
}

/** A piece of a model's reply. */
export type Part = TextPart | { type: 'reasoning'; text: string; native?: Native } | ToolCall

/** One turn of a conversation, in no provider's format. */
export type Message =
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

/** How much a model is to reason. Each model takes a subset. */
export type Effort = 'none' | 'minimal' | 'low' | 'medium' | 'high' | 'xhigh' | 'max'

/** What a model is asked, in no provider's format. */
export interface ModelRequest {
  /** The id of the step that makes this call. */
  step: string
  /** 1 for the first attempt of that step. */
  attempt: number
  system?: string
  messages: Message[]
  tools: ToolSpec[]
  /** The final answer must be JSON that fits this schema. The caller validates it. */
  outputSchema?: JsonSchema
  /** This reply is to be the final answer. A model that cannot enforce the schema beside tools may withhold them. */
  mustAnswer?: boolean
  /** What the envelope has reserved for this reply, reasoning included. A model must not generate more. */
  maxOutputTokens: number
  effort?: Effort
  /** Fields for the request's body that only this provider knows. */
  providerFields?: Record<string, unknown>
  signal: AbortSignal
  onDelta?: (delta: Delta) => void
}

/** A provider's own figures. The input count includes cached tokens, and the output count includes reasoning. */
export interface Usage {
  inputTokens: number
  outputTokens: number
  cacheReadTokens?: number
  cacheWriteTokens?: number
  reasoningTokens?: number
  /** What the provider says that it charged. */
  usd?: number
}

/** A model's whole answer to one request. */
export interface Reply {
  parts: Part[]
  /** `length`: cut off by the output cap. `pause`: send the conversation again to go on. Calls count as `end`. */
  stop: 'end' | 'length' | 'refusal' | 'pause'
  /** Left out if the provider gave none. */
  usage?: Usage
  /** What the provider says that it charged, if it gave that without usable token counts. */
  usd?: number
  /** Anything unusual about the reply. Each warning is journaled. */
  warnings?: { code: string; message: string }[]
}

/** A scripted reply also records which turn it was, so that a resume continues from the next. */
export type PlayedReply = Reply & { turn?: number }

/** Limits on the requests to a model, which all runs in the process share. */
export interface RateLimits {
  /** The most requests in flight at once. */
  concurrency?: number
  /** The most requests in a minute. They are spaced evenly, and each retry is one. */
  requestsPerMinute?: number
}

/** All that Stepbook needs of a model. `generate` makes one attempt: the runner does the retrying and the metering. */
export interface Model extends RateLimits {
  /** `PROVIDER:ID`, as journaled and as looked up in `prices`. */
  name: string
  /** The size of the context window, if known. */
  contextTokens?: number
  /** The lowest output cap that the provider accepts. Default 1. */
  minOutputTokens?: number
  generate(request: ModelRequest): Promise<Reply>
}

/** A built-in provider's model with settings of its own. */
export interface ModelConfig extends RateLimits {
  /** `PROVIDER:ID` */
  name: string
  baseUrl?: string
  apiKey?: string
  contextTokens?: number
  /** How long to wait for a reply to begin. */
  firstByteSeconds?: number
  /** How long a reply that has begun may be silent. */
  idleSeconds?: number
}

/** What the runner must know of a failed call, to retry it and to charge for it. */
export interface ModelFailure {
  /** Whether the same request might succeed later. */
  transient: boolean
  /** False only if the request is known to have been rejected, or never sent, before any generation. */
  billed: boolean
  retryAfterSeconds?: number
  /** The provider's final figures, if it gave them in spite of the failure. */
  usage?: Usage
  /** What had arrived. It is journaled, and never used as a result. */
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
