import { z } from 'zod'
import { isObject } from '../formats/json.js'
import { assembleCalls, Fragment } from './chat-calls.js'
import { readReasoning, ReasoningFields, writeReasoning } from './chat-reasoning.js'
import type { Endpoint } from './connect.js'
import { type AssistantTurn, textOf, type UserTurn, withErrorMark } from './history.js'
import { dataUrlOf } from './images.js'
import { type Json, lenient, maybeText } from './json.js'
import type { Content, Delta, Reply } from './model.js'
import { bearer, type Draft, type Prompt, type Protocol, unknownContent, unusualStop } from './protocol.js'
import { OPENAI_LIMITS, strictSchema, withSchemaInstruction } from './schemas.js'
import { splitThinking, thinkingSplitter } from './think-tags.js'
import { chatUsage } from './usage.js'
import type { ChatDialect } from './vendors.js'

const STOPS = new Map<string, Reply['stop']>([
  ['stop', 'end'],
  ['tool_calls', 'end'],
  ['function_call', 'end'],
  ['length', 'length'],
  ['model_length', 'length'],
  ['max_tokens', 'length'],
  ['content_filter', 'refusal'],
])
/** Finish reasons that mean that the server gave up. */
const FAILURES = new Set(['error', 'abort', 'insufficient_system_resource'])

const Message = ReasoningFields.extend({
  content: z.union([z.string(), z.array(z.object({ type: maybeText, text: maybeText }))]).nullish(),
  refusal: maybeText,
  tool_calls: z.array(Fragment).nullish(),
  function_call: Fragment.shape.function,
})
type Message = z.infer<typeof Message>

const Chunk = z.object({
  choices: z
    .array(z.object({ delta: Message.nullish(), finish_reason: maybeText, error: z.unknown().optional() }))
    .nullish(),
  usage: lenient(z.looseObject({})),
  error: z.unknown().optional(),
})
type Chunk = z.infer<typeof Chunk>

/** Chat Completions, as routers and local servers speak it. */
export const chat: Protocol<Chunk> = {
  path: '/chat/completions',
  headers: bearer,
  event: Chunk,
  // Usage follows the finish reason, so a good stream is read to its end.
  isLast: (chunk) => errorOf(chunk) !== undefined,
  narrator,
  unpack,
  decode,

  encode({ system, turns, tools, outputSchema, maxOutputTokens, effort }, { id, vendor }) {
    const dialect = vendor.chat ?? {}
    // A response format binds the whole reply, which leaves no way to call a tool.
    const constrained = tools.length === 0 && dialect.responseFormat !== 'unsupported'
    const schema = constrained && outputSchema ? strictSchema(outputSchema, OPENAI_LIMITS) : undefined
    const strict = dialect.responseFormat === 'strict' || undefined
    // Even with a format the model is told, since many servers never show it the schema, or ignore it.
    const instructions = outputSchema ? withSchemaInstruction(system, outputSchema) : system
    const functions = tools.map(({ name, description, schema }) => ({
      type: 'function',
      function: { name, description, parameters: schema },
    }))
    const body = {
      model: id,
      [dialect.capField ?? 'max_tokens']: maxOutputTokens,
      stream: true,
      stream_options: { include_usage: true },
      tools: functions.length > 0 ? functions : undefined,
      messages: [
        ...(instructions ? [{ role: 'system', content: instructions }] : []),
        ...turns.flatMap((turn) => (turn.role === 'user' ? userMessages(turn) : assistantMessage(turn, dialect))),
      ],
      response_format: schema && { type: 'json_schema', json_schema: { name: 'answer', schema, strict } },
      ...(effort && (dialect.nestedEffort ? { reasoning: { effort } } : { reasoning_effort: effort })),
      ...(dialect.cacheOptInPrefix &&
        id.startsWith(dialect.cacheOptInPrefix) && { cache_control: { type: 'ephemeral' } }),
    }
    return { body, warnings: [] }
  },
}

/** A tool message holds only text, so its images follow in a user message. */
function userMessages({ results, content }: UserTurn): Json[] {
  const answers = results.map((result) => ({
    role: 'tool',
    tool_call_id: result.callId,
    content: textOf(withErrorMark(result)) || '(see the images below)',
  }))
  const images = results.flatMap(({ callId, content }): Content[] => {
    const own = content.filter((piece) => piece.type === 'image')
    return own.length > 0 ? [{ type: 'text', text: `Images from tool call ${callId}:` }, ...own] : []
  })
  const said = [...images, ...content]
  return said.length > 0 ? [...answers, { role: 'user', content: toContent(said) }] : answers
}

function toContent(content: Content[]): string | Json[] {
  if (content.every((piece) => piece.type === 'text')) return textOf(content)
  return content.map((piece) =>
    piece.type === 'text'
      ? { type: 'text', text: piece.text }
      : { type: 'image_url', image_url: { url: dataUrlOf(piece) } },
  )
}

function assistantMessage({ parts }: AssistantTurn, { standInSignature }: ChatDialect): Json {
  const { fields, prefix } = writeReasoning(parts)
  const calls = parts.filter((part) => part.type === 'call')
  // Gemini signs only the first of its own parallel calls, and wants the rest left as they came.
  const unsigned = standInSignature && !calls.some((call) => call.native?.extra_content)
  const toolCalls = calls.map(({ id, name, input, native }) => ({
    id,
    type: 'function',
    function: { name, arguments: JSON.stringify(input) },
    extra_content: unsigned ? { google: { thought_signature: standInSignature } } : native?.extra_content,
  }))
  return {
    role: 'assistant',
    content: prefix + textOf(parts.filter((part) => part.type === 'text')) || null,
    tool_calls: toolCalls.length > 0 ? toolCalls : undefined,
    ...fields,
  }
}

function unpack(body: Json): unknown[] {
  const choice: unknown = Array.isArray(body.choices) ? body.choices[0] : undefined
  if (!isObject(choice)) return [{ usage: body.usage, error: body.error ?? body }]
  const { message } = choice
  if (!isObject(message)) return [body]
  const calls: unknown[] = Array.isArray(message.tool_calls) ? message.tool_calls : []
  const delta = { ...message, tool_calls: calls.map((call, index) => (isObject(call) ? { ...call, index } : call)) }
  // A body that parses is whole, even if it gives no reason for ending.
  return [{ ...body, choices: [{ ...choice, delta, finish_reason: choice.finish_reason ?? 'stop' }] }]
}

function narrator(): (chunk: Chunk) => Delta[] {
  const split = thinkingSplitter()
  return (chunk) => {
    const delta = chunk.choices?.[0]?.delta
    if (!delta) return []
    return [{ type: 'reasoning', text: delta.reasoning_content || delta.reasoning || '' }, ...split(contentOf(delta))]
  }
}

function decode(chunks: Chunk[], _prompt: Prompt, { vendor }: Endpoint): Draft {
  const deltas = chunks.flatMap((chunk) => chunk.choices?.[0]?.delta ?? [])
  const content = deltas.map(contentOf).join('')
  const parts = readReasoning(deltas)
  // A server that has a field for reasoning has already taken it out of the text.
  const { tag, reasoning, text } = parts.length > 0 ? { text: content } : splitThinking(content)
  if (reasoning) parts.push({ type: 'reasoning', text: reasoning, native: { tag } })
  const fragments = deltas.flatMap(
    (delta) => delta.tool_calls ?? (delta.function_call ? { function: delta.function_call } : []),
  )
  parts.push({ type: 'text', text }, ...assembleCalls(fragments))

  const pieces = deltas.flatMap((delta) => (Array.isArray(delta.content) ? delta.content : []))
  const unread = new Set(pieces.filter((piece) => piece.text === undefined).map((piece) => piece.type))
  const draft: Draft = { parts, warnings: [...unread].map(unknownContent) }

  const end = chunks.findIndex((chunk) => chunk.choices?.[0]?.finish_reason || errorOf(chunk))
  if (end < 0) return draft
  // Figures from before the end are a running count, and would be too low.
  const closing = chunks.slice(end)
  draft.usage = chatUsage(closing.findLast((chunk) => chunk.usage)?.usage, vendor.chat?.reportsCost === true)

  const reasons = closing.flatMap((chunk) => chunk.choices?.[0]?.finish_reason || [])
  const error = closing.map(errorOf).find(Boolean) ?? reasons.find((reason) => FAILURES.has(reason))
  if (error) return { ...draft, error }
  // Some servers give several reasons, and an ordinary one must not hide a truncation.
  const reason = reasons.find((given) => STOPS.get(given) !== 'end') ?? 'stop'
  if (!STOPS.has(reason)) draft.warnings.push(unusualStop(reason))
  return { ...draft, stop: deltas.some((delta) => delta.refusal) ? 'refusal' : (STOPS.get(reason) ?? 'end') }
}

function contentOf({ content, refusal = '' }: Message): string {
  return (Array.isArray(content) ? content.map((piece) => piece.text ?? '').join('') : (content ?? '')) + refusal
}

function errorOf(chunk: Chunk): unknown {
  return chunk.error || chunk.choices?.[0]?.error || undefined
}
