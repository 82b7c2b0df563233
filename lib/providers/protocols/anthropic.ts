import { z } from 'zod'
import { isObject } from '../../formats/json.js'
import type { Endpoint } from '../endpoint.js'
import { base64Of } from '../media.js'
import type { Content, Delta, Part, Usage } from '../model.js'
import { shortHash } from '../names.js'
import { temperatureFor, thinkingFor, toolChoiceFor } from './anthropic-options.js'
import { argumentText, inputFrom, lenient, maybeNumber, maybeText, urlsIn, type Json } from './json.js'
import { endingOf, unknownContent, unusualStop, type Draft, type Prompt, type Protocol } from './protocol.js'
import { answerFormat, type SchemaLimits } from './schemas.js'
import type { PromptTurn } from './turns.js'
import { count, normalizeUsage, outputDetails } from './usage.js'

const LIMITS: SchemaLimits = { optionalProperties: 24, unions: 16, depth: Infinity }
/** The current version of the API rejects a temperature, which this one still takes. */
const VERSION_WITH_TEMPERATURE = '2023-06-01'

/** A block's start event and its deltas have the same fields, so a block is the concatenation of its pieces. */
const Piece = z.object({
  type: maybeText,
  text: maybeText,
  thinking: maybeText,
  signature: maybeText,
  data: maybeText,
  id: maybeText,
  name: maybeText,
  input: z.unknown().optional(),
  partial_json: maybeText,
  tool_use_id: maybeText,
  content: z.unknown().optional(),
  stop_reason: maybeText,
  stop_details: lenient(z.object({ explanation: maybeText })),
})
type Piece = z.infer<typeof Piece>

const Event = z.object({
  type: maybeText,
  index: maybeNumber,
  message: lenient(z.object({ usage: z.unknown().optional() })),
  content_block: lenient(Piece),
  delta: lenient(Piece),
  usage: lenient(z.looseObject({})),
  error: z.unknown().optional(),
})
type Event = z.infer<typeof Event>

/** Anthropic's Messages API. */
export const anthropic: Protocol<Event> = {
  path: '/messages',
  headers: (key) => ({ 'anthropic-version': '2026-10-21', ...(key && { 'x-api-key': key }) }),
  event: Event,
  isLast: ({ type }) => type === 'message_stop' || type === 'error',
  deltaReader: () => ({ read: deltasOf }),
  unpack,
  decode,

  encode(prompt, endpoint) {
    const { id } = endpoint
    const { system, tools, format, binding } = preambleOf(prompt, endpoint)
    const turns = withoutStaleThinking(prompt.turns, binding)
    const { thinking, effort, warnings } = thinkingFor(id, { ...prompt, turns })
    const search = { type: 'web_search_20250305', name: 'web_search', max_uses: prompt.maxWebSearches }
    const offered = search.max_uses ? [...tools, search] : tools
    const temperature = temperatureFor(id, prompt, thinking)
    const choice = toolChoiceFor(id, prompt, thinking)
    const body = {
      model: id,
      max_tokens: prompt.maxOutputTokens,
      stream: true,
      cache_control: { type: 'ephemeral' },
      system,
      tools: offered.length > 0 ? offered : undefined,
      messages: turns.map(toMessage),
      thinking,
      output_config: (effort ?? format) ? { effort, format } : undefined,
      temperature: temperature.value,
      tool_choice: choice.value,
    }
    return {
      body,
      headers: temperature.value === undefined ? undefined : { 'anthropic-version': VERSION_WITH_TEMPERATURE },
      enforcesSchema: format !== undefined,
      warnings: [...warnings, ...temperature.warnings, ...choice.warnings],
    }
  },
}

/** What comes before the messages, and a hash of it. */
function preambleOf(
  prompt: Prompt,
  endpoint: Endpoint,
): { system?: string; tools: Json[]; format?: Json; binding: string } {
  const { system, schema } = answerFormat(prompt, endpoint, LIMITS)
  const tools = prompt.tools.map(({ name, description, schema }) => ({ name, description, input_schema: schema }))
  // The server turns a format into more system prompt, so that is part of the binding too.
  return {
    system,
    tools,
    format: schema && { type: 'json_schema', schema },
    binding: shortHash([system, tools, schema, ...(prompt.maxWebSearches ? [prompt.maxWebSearches] : [])]),
  }
}

/**
 * A thinking block is signed together with everything before it, including earlier thinking. So once one turn's
 * thinking cannot be sent, earlier turns' thinking must be omitted too, as it was when the later turns were generated.
 */
function withoutStaleThinking(turns: PromptTurn[], binding: string): PromptTurn[] {
  const isStale = (part: Part): boolean => part.type === 'reasoning' && !!part.native && part.native.binding !== binding
  const lastStale = turns.findLastIndex((turn) => turn.role === 'assistant' && (!turn.own || turn.parts.some(isStale)))
  return turns.map((turn, at) =>
    turn.role === 'user'
      ? turn
      : { ...turn, parts: turn.parts.filter((part) => part.type !== 'reasoning' || (part.native && at > lastStale)) },
  )
}

function toMessage(turn: PromptTurn): Json {
  if (turn.role === 'assistant') return { role: 'assistant', content: turn.parts.map(toBlock) }
  const results = turn.results.map(({ callId, content, isError }) => ({
    type: 'tool_result',
    tool_use_id: callId,
    content: content.map(toBlock),
    is_error: isError || undefined,
  }))
  return { role: 'user', content: [...results, ...turn.content.map(toBlock)] }
}

function toBlock(piece: Content | Part): Json {
  switch (piece.type) {
    case 'text':
      return { type: 'text', text: piece.text }
    case 'image':
      return { type: 'image', source: { type: 'base64', media_type: piece.mediaType, data: base64Of(piece) } }
    case 'file':
      return {
        type: 'document',
        source: { type: 'base64', media_type: piece.mediaType, data: base64Of(piece) },
        title: piece.name,
      }
    case 'search':
      return piece.native ?? {}
    case 'call':
      return { type: 'tool_use', id: piece.id, name: piece.name, input: piece.input }
    case 'reasoning':
      return piece.native?.data
        ? { type: 'redacted_thinking', data: piece.native.data }
        : { type: 'thinking', thinking: piece.text, signature: piece.native?.signature }
  }
}

function unpack(body: Json): unknown[] {
  if (body.error) return [{ type: 'error', error: body.error }]
  if (!Array.isArray(body.content)) return []
  return [
    ...body.content.map((block: unknown, index) => ({ type: 'content_block_start', index, content_block: block })),
    { type: 'message_delta', delta: body, usage: body.usage },
    { type: 'message_stop' },
  ]
}

function deltasOf(event: Event): Delta[] {
  const { thinking = '', text = '' } = event.content_block ?? event.delta ?? {}
  return [
    { type: 'reasoning', text: thinking },
    { type: 'text', text },
  ]
}

function decode(events: Event[], prompt: Prompt, endpoint: Endpoint): Draft {
  const { binding } = preambleOf(prompt, endpoint)
  const draft: Draft = { parts: [], warnings: [] }
  const blocks = new Map<number | undefined, Piece[]>()
  for (const { type, index, content_block, delta } of events) {
    if (type === 'content_block_start' && content_block) blocks.set(index, [content_block])
    if (type === 'content_block_delta' && delta) blocks.get(index)?.push(delta)
  }
  const answered = new Set([...blocks.values()].map(([start]) => start?.tool_use_id))
  for (const pieces of blocks.values()) {
    const part = toPart(pieces, binding)
    // A search that a pause left without its result would be rejected if it were sent back.
    if (part?.type === 'search' && !part.sources && !answered.has(pieces[0]?.id)) part.native = undefined
    if (part) draft.parts.push(part)
    else draft.warnings.push(unknownContent(pieces[0]?.type))
  }

  // The output count at the start of a stream is a placeholder, so usage is valid only with the closing count.
  const closing = events.findLast((event) => event.delta?.stop_reason)
  if (typeof closing?.usage?.output_tokens === 'number') {
    draft.usage = anthropicUsage(events.map((event) => event.message?.usage ?? event.usage))
  }

  const last = events.at(-1)
  const { stop_reason: reason, stop_details: details } = closing?.delta ?? {}
  if (last?.type === 'error') return { ...draft, error: last.error ?? 'no reason was given' }
  if (last?.type !== 'message_stop' || reason === undefined) return draft
  if (reason === 'model_context_window_exceeded' || details?.explanation) {
    draft.warnings.push(unusualStop([reason, details?.explanation].filter(Boolean).join(': ')))
  }
  return { ...draft, ...endingOf(reason) }
}

function toPart(pieces: Piece[], binding: string): Part | undefined {
  const { type, id = '', name = '', input, data, tool_use_id, content } = pieces[0] ?? {}
  const joined = (field: 'text' | 'thinking' | 'signature' | 'partial_json'): string =>
    pieces.map((piece) => piece[field] ?? '').join('')
  switch (type) {
    case 'text':
      return { type: 'text', text: joined('text') }
    case 'tool_use':
      return { type: 'call', id, name, ...inputFrom(joined('partial_json') || argumentText(input)) }
    case 'server_tool_use': {
      const query = inputFrom(joined('partial_json') || argumentText(input)).input
      const text = isObject(query) && typeof query.query === 'string' ? query.query : ''
      return { type: 'search', text, native: { type, id, name, input: query } }
    }
    case 'web_search_tool_result':
      return { type: 'search', text: '', sources: urlsIn(content), native: { type, tool_use_id, content } }
    case 'redacted_thinking':
      return { type: 'reasoning', text: '', native: { data, binding } }
    case 'thinking': {
      const signature = joined('signature')
      return { type: 'reasoning', text: joined('thinking'), ...(signature && { native: { signature, binding } }) }
    }
    default:
      return undefined
  }
}

const UsageReport = z.object({
  input_tokens: count,
  output_tokens: count,
  // These are part of the total, so an invalid one invalidates the whole report.
  cache_read_input_tokens: count.nullish(),
  cache_creation_input_tokens: count.nullish(),
  output_tokens_details: outputDetails,
  server_tool_use: lenient(z.object({ web_search_requests: lenient(count) })),
})

/**
 * Anthropic counts cached tokens separately from input. Reports are cumulative, so later values replace earlier ones.
 */
function anthropicUsage(reports: unknown[]): Usage | undefined {
  const figures = reports.filter(isObject).flatMap((report) => Object.entries(report))
  const { data } = UsageReport.safeParse(Object.fromEntries(figures.filter(([, value]) => value !== null)))
  if (!data) return undefined
  const cacheReadTokens = data.cache_read_input_tokens ?? 0
  const cacheWriteTokens = data.cache_creation_input_tokens ?? 0
  return normalizeUsage({
    inputTokens: data.input_tokens + cacheReadTokens + cacheWriteTokens,
    outputTokens: data.output_tokens,
    cacheReadTokens,
    cacheWriteTokens,
    reasoningTokens: data.output_tokens_details?.thinking_tokens,
    webSearches: data.server_tool_use?.web_search_requests,
  })
}
