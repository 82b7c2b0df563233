import type { z } from 'zod'
import type { Endpoint } from './connect.js'
import type { Json } from './json.js'
import type { Turn } from './history.js'
import type { Delta, ModelRequest, Part, Reply, ToolSpec, Usage } from './model.js'

export type Warning = NonNullable<Reply['warnings']>[number]

/** A request whose names, ids and order of turns are already legal on every wire. */
export interface Prompt extends Pick<
  ModelRequest,
  'system' | 'outputSchema' | 'mustAnswer' | 'maxOutputTokens' | 'effort'
> {
  turns: Turn[]
  tools: ToolSpec[]
  /** False once the server has refused the output schema, which then goes only into the instructions. */
  mayEnforceSchema: boolean
}

/** What a stream's events add up to. Names and ids are still as the provider wrote them. */
export interface Draft {
  parts: Part[]
  /** Left out unless the reply reached its end. */
  stop?: Reply['stop']
  /** The provider's report of a failure, in whatever shape it came. */
  error?: unknown
  /** A finish reason that may or may not mean that the reply is complete. */
  unknownReason?: string
  /** Only final figures. */
  usage?: Usage
  usd?: number
  warnings: Warning[]
}

/** A wire format, as functions that do no I/O. */
export interface Protocol<Event> {
  path: string
  headers: (key: string | undefined) => Record<string, string>
  encode(prompt: Prompt, endpoint: Endpoint): { body: Json; enforcesSchema: boolean; warnings: Warning[] }
  event: z.ZodType<Event>
  /** The event that stands for `[DONE]`, if that tells the protocol anything. */
  done?: Event
  /** The events that would have carried a reply that came whole. */
  unpack(body: Json): unknown[]
  /** Makes a function that is given each event in turn, and says what text it adds. */
  narrator(): (event: Event) => Delta[]
  /** Whether nothing of use can follow this event. */
  isLast(event: Event): boolean
  decode(events: Event[], prompt: Prompt, endpoint: Endpoint): Draft
}

/** The usual way to present a key. */
export function bearer(key: string | undefined): Record<string, string> {
  return key === undefined ? {} : { authorization: `Bearer ${key}` }
}

/** The warning for a piece of a reply that has no place among its parts. */
export function unknownContent(type: string | undefined): Warning {
  return {
    code: 'unknown_content',
    message: `The reply held content of the unknown type "${type}", which was left out.`,
  }
}

/** The warning for a reply that ended for a reason that `Reply.stop` does not tell. */
export function unusualStop(reason: string): Warning {
  return { code: 'unusual_stop', message: `The provider ended the reply with: ${reason}` }
}
