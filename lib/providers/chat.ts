import { z } from 'zod'
import { isObject } from '../formats/json.js'
import { assembleCalls, Fragment } from './chat-calls.js'
import { emptyReasoning, readReasoning, ReasoningFields, reasoningIn, writeReasoning } from './chat-reasoning.js'
import type { Endpoint } from './connect.js'
import { endingOf } from './finish-reasons.js'
import { grammarSchema } from './grammar-schema.js'
import { textOf, withErrorMark, type AssistantTurn, type UserTurn } from './history.js'
import { dataUrlOf } from './images.js'
import { lenient, maybeText, type Json } from './json.js'
import type { Content, Delta, JsonSchema, Part } from './model.js'
import { bearer, unknownContent, unusualStop, type Draft, type Prompt, type Protocol } from './protocol.js'
import { OPENAI_LIMITS, strictSchema, withSchemaInstruction } from './schemas.js'
import { splitThinking, thinkingSplitter } from './think-tags.js'
import { chatCost, chatUsage } from './usage.js'
import type { ChatDialect } from './vendors.js'

/** Stands between tool results and a user's message, for the templates that refuse one straight after the other. */
const BRIDGE = { role: 'assistant', content: 'I will look at the images.' }

const Message = ReasoningFields.extend({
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
  x_groq: lenient(z.object({ usage: lenient(z.looseObject({})) })),
  error: z.unknown().optional(),
  /** Set by `unpack`, on a reply that came as one body. */
  isWhole: lenient(z.boolean()),
})
type Chunk = z.infer<typeof Chunk>

/** Chat Completions, as routers and local servers speak it. */
export const chat: Protocol<Chunk> = {
  path: '/chat/completions',
  headers: bearer,
  event: Chunk,
  done: {},
  // Usage follows the finish reason, so a good stream is read to its end.
  isLast: (chunk) => errorOf(chunk) !== undefined,
  narrator,
  unpack,
  decode,

  encode(prompt, { id, vendor }) {
    const { system, turns, outputSchema, maxOutputTokens, effort } = prompt
    const dialect = vendor.chat ?? {}
    const schema = formatOf(prompt, dialect)
    const tools = schema ? [] : prompt.tools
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
      stream_options: dialect.noStreamOptions ? undefined : { include_usage: true },
      tools: functions.length > 0 ? functions : undefined,
      messages: [
        ...(instructions ? [{ role: 'system', content: instructions }] : []),
        ...turns.flatMap((turn) => (turn.role === 'user' ? userMessages(turn) : assistantMessage(turn, dialect, id))),
      ],
      response_format: schema && { type: 'json_schema', json_schema: { name: 'answer', schema, strict } },
      ...(effort && (dialect.nestedEffort ? { reasoning: { effort } } : { reasoning_effort: effort })),
      ...(dialect.cacheOptInPrefix &&
        id.startsWith(dialect.cacheOptInPrefix) && { cache_control: { type: 'ephemeral' } }),
    }
    return { body, enforcesSchema: schema !== undefined, warnings: [] }
  },
}

/** The schema for the server to enforce. That binds the whole reply, and leaves no way to call a tool. */
function formatOf(prompt: Prompt, { responseFormat }: ChatDialect): JsonSchema | undefined {
  const { outputSchema, tools, mustAnswer, mayEnforceSchema } = prompt
  if (!outputSchema || !mayEnforceSchema || responseFormat === 'unsupported') return undefined
  if (tools.length > 0 && !mustAnswer) return undefined
  return responseFormat === 'grammar' ? grammarSchema(outputSchema) : strictSchema(outputSchema, OPENAI_LIMITS)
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
  if (said.length === 0) return answers
  return [...answers, ...(images.length > 0 ? [BRIDGE] : []), { role: 'user', content: toContent(said) }]
}

function toContent(content: Content[]): string | Json[] {
  if (content.every((piece) => piece.type === 'text')) return textOf(content)
  return content.map((piece) =>
    piece.type === 'text'
      ? { type: 'text', text: piece.text }
      : { type: 'image_url', image_url: { url: dataUrlOf(piece) } },
  )
}

function assistantMessage({ parts }: AssistantTurn, dialect: ChatDialect, modelId: string): Json {
  const { standInSignature, reasoningRequiredFor } = dialect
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
    tool_calls: toolCalls.length > 0 ? toolCalls : undefined,
    reasoning_content: calls.length > 0 && reasoningRequiredFor?.test(modelId) ? '' : undefined,
    ...writeReasoning(parts, textOf(parts.filter((part) => part.type === 'text'))),
  }
}

function unpack(body: Json): unknown[] {
  const choice: unknown = Array.isArray(body.choices) ? body.choices[0] : undefined
  if (!isObject(choice)) return [{ usage: body.usage, error: body.error ?? body }]
  const { message } = choice
  if (!isObject(message)) return [body]
  const calls: unknown[] = Array.isArray(message.tool_calls) ? message.tool_calls : []
  const delta = { ...message, tool_calls: calls.map((call, index) => (isObject(call) ? { ...call, index } : call)) }
  return [{ ...body, choices: [{ ...choice, delta }], isWhole: true }]
}

function narrator(): (chunk: Chunk) => Delta[] {
  const split = thinkingSplitter()
  return (chunk) => {
    const delta = chunk.choices?.[0]?.delta
    if (!delta) return []
    return [{ type: 'reasoning', text: reasoningIn(delta) }, ...split(contentOf(delta))]
  }
}

function decode(chunks: Chunk[], { maxOutputTokens }: Prompt, { vendor }: Endpoint): Draft {
  const deltas = chunks.flatMap((chunk) => chunk.choices?.[0]?.delta ?? [])
  const pieces = deltas.flatMap((delta) => (Array.isArray(delta.content) ? delta.content : []))
  const unread = new Set(pieces.filter((piece) => (piece.text ?? piece.thinking) === undefined).map(({ type }) => type))
  const draft: Draft = { parts: partsOf(deltas), warnings: [...unread].map(unknownContent) }

  // Figures from before the end are a running count, and would be too low.
  const closing = closingOf(chunks)
  const report = closing.map((chunk) => chunk.usage ?? chunk.x_groq?.usage).findLast(Boolean)
  draft.usd = vendor.reportsCost && chatCost(report)
  draft.usage = chatUsage(report, draft.usd)
  if (closing.length === 0) return draft

  const error = closing.map(errorOf).find(Boolean)
  if (error) return { ...draft, error }
  const reasons = closing.flatMap((chunk) => chunk.choices?.[0]?.finish_reason || [])
  // Some servers give several reasons, and an ordinary one must not hide a truncation.
  const reason = reasons.find((given) => endingOf(given).stop !== 'end')
  if (reason?.includes(':')) draft.warnings.push(unusualStop(reason))
  if (deltas.some((delta) => delta.refusal)) return { ...draft, stop: 'refusal' }
  if (reason !== undefined) return { ...draft, ...endingOf(reason) }
  const isAtCap = reasons.length === 0 && (draft.usage?.outputTokens ?? 0) >= maxOutputTokens
  return { ...draft, stop: isAtCap ? 'length' : 'end' }
}

function partsOf(deltas: Message[]): Part[] {
  const content = deltas.map(contentOf).join('')
  const calls = assembleCalls(
    deltas.flatMap((delta) => delta.tool_calls ?? (delta.function_call ? { function: delta.function_call } : [])),
  )
  const parts = readReasoning(deltas)
  // A server that has a field for reasoning has already taken it out of the text.
  const { tag, reasoning, text } = parts.length > 0 ? { text: content } : splitThinking(content)
  if (reasoning) parts.push({ type: 'reasoning', text: reasoning, native: { tag } })
  if (parts.length === 0 && calls.length > 0) parts.push(...emptyReasoning(deltas))
  return [...parts, { type: 'text', text }, ...calls]
}

/**
 * The chunks from the end of the reply on, or none if it was cut. Some servers give no finish reason. Their reply is
 * whole if it came as one body, or if its stream closes with a chunk of usage alone and then `[DONE]`.
 */
function closingOf(chunks: Chunk[]): Chunk[] {
  const end = chunks.findIndex((chunk) => chunk.choices?.[0]?.finish_reason || errorOf(chunk) || chunk.isWhole)
  if (end >= 0) return chunks.slice(end)
  const [last, done] = chunks.slice(-2)
  return done === chat.done && last?.usage && !last.choices?.length ? [last] : []
}

function contentOf({ content, refusal = '' }: Message): string {
  return (Array.isArray(content) ? content.map((piece) => piece.text ?? '').join('') : (content ?? '')) + refusal
}

function errorOf(chunk: Chunk): unknown {
  return chunk.error || chunk.choices?.[0]?.error || undefined
}
