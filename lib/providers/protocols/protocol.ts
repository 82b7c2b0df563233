import type { z } from 'zod'
import type { Endpoint } from '../endpoint.js'
import type { Delta, ModelRequest, Part, Reply, ToolSpec, Usage } from '../model.js'
import type { Json } from './json.js'
import type { PromptTurn } from './turns.js'

export type Warning = NonNullable<Reply['warnings']>[number]

/** A request whose names, ids and turn order are already valid in every protocol. */
export interface Prompt extends Pick<
  ModelRequest,
  | 'system'
  | 'outputSchema'
  | 'mustAnswer'
  | 'maxOutputTokens'
  | 'effort'
  | 'temperature'
  | 'toolChoice'
  | 'maxWebSearches'
> {
  turns: PromptTurn[]
  tools: ToolSpec[]
  /** False once the server has rejected the output schema, which then goes only into the instructions. */
  mayEnforceSchema: boolean
}

/** A reply as decoded from a stream's events. Names and ids are still as the provider wrote them. */
export interface Draft {
  parts: Part[]
  /** Omitted unless the reply is complete. */
  stop?: Reply['stop']
  /** The provider's report of a failure, in whatever shape it came. */
  error?: unknown
  /** A finish reason that may or may not mean that the reply is complete. */
  unknownReason?: string
  /** Final counts only, never a running count. */
  usage?: Usage
  usd?: number
  warnings: Warning[]
}

/** A request that is ready to send. */
interface Encoded {
  body: Json
  /** Those that differ from the protocol's usual ones. */
  headers?: Record<string, string>
  enforcesSchema: boolean
  warnings: Warning[]
}

/** A wire format, as functions that do no I/O. */
export interface Protocol<Event> {
  path: string
  headers: (key: string | undefined) => Record<string, string>
  encode(prompt: Prompt, endpoint: Endpoint): Encoded
  event: z.ZodType<Event>
  /** The event that represents `[DONE]`, if the protocol needs one. */
  done?: Event
  /** Converts a reply that came as one JSON body to the events that would have streamed it. */
  unpack(body: Json): unknown[]
  /** Makes a reader that takes each event of one stream in turn, and returns the text that it adds. */
  deltaReader(): { read(event: Event): Delta[] }
  /** Whether the rest of the stream can be ignored after this event. */
  isLast(event: Event): boolean
  decode(events: Event[], prompt: Prompt, endpoint: Endpoint): Draft
}

/** Headers for bearer-token authentication. */
export function bearer(key: string | undefined): Record<string, string> {
  return key === undefined ? {} : { authorization: `Bearer ${key}` }
}

/** The warning for reply content that has no corresponding `Part` type. */
export function unknownContent(type: string | undefined): Warning {
  return {
    code: 'unknown_content',
    message: `The reply held content of the unknown type "${type}", which was left out.`,
  }
}

/** The warning for an option that is left out, since the model would reject the request with it. */
export function optionDropped(option: string, why: string): Warning {
  return { code: 'option_dropped', message: `The option ${option} was left out: ${why}.` }
}

/** The warning for a finish reason that `Reply.stop` cannot express. */
export function unusualStop(reason: string): Warning {
  return { code: 'unusual_stop', message: `The provider ended the reply with: ${reason}` }
}

/** The finish reasons of all protocols, since compatible servers forward those of the upstream model. */
const ENDINGS = new Map<string, Pick<Draft, 'stop'> | { code: string }>([
  ...stops('end', 'stop end_turn stop_sequence eos eos_token tool_calls tool_call tool_use function_call'),
  ...stops('length', 'length model_length max_tokens model_context_window_exceeded'),
  ...stops('pause', 'pause_turn'),
  ...stops('refusal', 'refusal content_filter safety recitation blocklist prohibited_content spii sensitive'),
  ...failures('server_error', 'error abort network_error insufficient_system_resource schema_enforcement_failed'),
  ...failures('tool_use_failed', 'function_call_filter malformed_function_call unexpected_tool_call'),
])

/** Classifies a finish reason. An unknown reason is never treated as a complete reply. */
export function endingOf(reason: string): Pick<Draft, 'stop' | 'error' | 'unknownReason'> {
  // Gemini adds its own reason after a colon, as in `content_filter: RECITATION`.
  const ending = ENDINGS.get(reason.replace(/:.*/s, '').trim().toLowerCase())
  if (!ending) return { unknownReason: reason }
  return 'code' in ending ? { error: { code: ending.code, message: reason } } : ending
}

function stops(stop: Reply['stop'], reasons: string): [string, Pick<Draft, 'stop'>][] {
  return reasons.split(' ').map((reason) => [reason, { stop }])
}

function failures(code: string, reasons: string): [string, { code: string }][] {
  return reasons.split(' ').map((reason) => [reason, { code }])
}
