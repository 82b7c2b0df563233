import { z } from 'zod'
import { isObject, jsonIn } from '../../formats/json.js'
import type { Endpoint } from '../endpoint.js'
import { dataUrlOf, fileFieldsOf } from '../media.js'
import {
  noWebSearch,
  type Content,
  type Delta,
  type JsonSchema,
  type Part,
  type ToolCall,
  type Usage,
} from '../model.js'
import type { ChatDialect } from '../vendors.js'
import {
  emptyReasoning,
  readReasoning,
  ReasoningFields,
  reasoningIn,
  splitThinking,
  thinkingSplitter,
  writeReasoning,
} from './chat-reasoning.js'
import { grammarSchema } from './grammar-schema.js'
import { argumentText, inputFrom, lenient, maybeNumber, maybeText, type Json } from './json.js'
import { bearer, endingOf, unknownContent, unusualStop, type Draft, type Prompt, type Protocol } from './protocol.js'
import { OPENAI_LIMITS, strictSchema, withSchemaInstruction } from './schemas.js'
import { textOf, withErrorMark, type AssistantTurn, type UserTurn } from './turns.js'
import { count, dollars, inputDetails, normalizeUsage, outputDetails } from './usage.js'

/** Goes between tool results and a user's message, for chat templates that reject one directly after the other. */
const BRIDGE = { role: 'assistant', content: 'I will look at the images.' }

/** A fragment of a tool call in a Chat Completions stream. Any field may be missing. */
const Fragment = z.object({
  index: maybeNumber,
  id: maybeText,
  function: lenient(z.object({ name: maybeText, arguments: z.unknown().optional() })),
  /** A call to a free-form tool, which only another SDK offers. */
  custom: lenient(z.object({ name: maybeText, input: maybeText })),
  extra_content: lenient(z.looseObject({})),
})
type Fragment = z.infer<typeof Fragment>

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

/** The Chat Completions API, as routers and local servers implement it. */
export const chat: Protocol<Chunk> = {
  path: '/chat/completions',
  headers: bearer,
  event: Chunk,
  done: {},
  // Usage follows the finish reason, so a good stream is read to its end.
  isLast: (chunk) => errorOf(chunk) !== undefined,
  deltaReader: () => ({ read: deltaReader() }),
  unpack,
  decode,

  encode(prompt, { name, id, vendor }) {
    const { system, turns, outputSchema, maxOutputTokens, effort, temperature, toolChoice } = prompt
    if (prompt.maxWebSearches) throw noWebSearch(name)
    const dialect = vendor.chat ?? {}
    const schema = formatOf(prompt, dialect)
    const tools = schema ? [] : prompt.tools
    const strict = dialect.responseFormat === 'strict' || undefined
    // The schema goes in the prompt even with a response format, which many servers ignore or hide from the model.
    const instructions = outputSchema ? withSchemaInstruction(system, outputSchema) : system
    const functions = tools.map(({ name, description, schema }) => ({
      type: 'function',
      function: { name, description, parameters: schema },
    }))
    const choice =
      typeof toolChoice === 'object' ? { type: 'function', function: { name: toolChoice.tool } } : toolChoice
    const body = {
      model: id,
      [dialect.capField ?? 'max_tokens']: maxOutputTokens,
      stream: true,
      stream_options: dialect.noStreamOptions ? undefined : { include_usage: true },
      ...(functions.length > 0 && { tools: functions, tool_choice: choice }),
      temperature,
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

/** The schema for the server to enforce. It constrains the whole reply, so the model cannot call a tool. */
function formatOf(prompt: Prompt, { responseFormat }: ChatDialect): JsonSchema | undefined {
  const { outputSchema, tools, mustAnswer, mayEnforceSchema } = prompt
  if (!outputSchema || !mayEnforceSchema || responseFormat === 'unsupported') return undefined
  if (tools.length > 0 && !mustAnswer) return undefined
  return responseFormat === 'grammar' ? grammarSchema(outputSchema) : strictSchema(outputSchema, OPENAI_LIMITS)
}

/** A tool message holds only text, so its images and files follow in a user message. */
function userMessages({ results, content }: UserTurn): Json[] {
  const answers = results.map((result) => ({
    role: 'tool',
    tool_call_id: result.callId,
    content: textOf(withErrorMark(result)) || '(see the images below)',
  }))
  const images = results.flatMap(({ callId, content }): Content[] => {
    const own = content.filter((piece) => piece.type !== 'text')
    return own.length > 0 ? [{ type: 'text', text: `Images from tool call ${callId}:` }, ...own] : []
  })
  const userContent = [...images, ...content]
  if (userContent.length === 0) return answers
  return [...answers, ...(images.length > 0 ? [BRIDGE] : []), { role: 'user', content: toContent(userContent) }]
}

function toContent(content: Content[]): string | Json[] {
  if (content.every((piece) => piece.type === 'text')) return textOf(content)
  return content.map((piece) => {
    if (piece.type === 'text') return { type: 'text', text: piece.text }
    if (piece.type === 'file') return { type: 'file', file: fileFieldsOf(piece) }
    return { type: 'image_url', image_url: { url: dataUrlOf(piece) } }
  })
}

function assistantMessage({ parts }: AssistantTurn, dialect: ChatDialect, modelId: string): Json {
  const { placeholderSignature, reasoningRequiredFor } = dialect
  const calls = parts.filter((part) => part.type === 'call')
  // Gemini signs only the first of its own parallel calls, and requires the rest to be sent back unchanged.
  const unsigned = placeholderSignature && !calls.some((call) => call.native?.extra_content)
  const toolCalls = calls.map(({ id, name, input, native }) => ({
    id,
    type: 'function',
    function: { name, arguments: JSON.stringify(input) },
    extra_content: unsigned ? { google: { thought_signature: placeholderSignature } } : native?.extra_content,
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

function deltaReader(): (chunk: Chunk) => Delta[] {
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

  // Usage from before the end is a running count, and would be too low.
  const closing = closingOf(chunks)
  const report = closing.map((chunk) => chunk.usage ?? chunk.x_groq?.usage).findLast(Boolean)
  draft.usd = vendor.reportsCost && chatCost(report)
  draft.usage = chatUsage(report, draft.usd)
  if (closing.length === 0) return draft

  const error = closing.map(errorOf).find(Boolean)
  if (error) return { ...draft, error }
  const reasons = closing.flatMap((chunk) => chunk.choices?.[0]?.finish_reason || [])
  // Some servers send several finish reasons, and an ordinary one must not hide a truncation.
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
    deltas.flatMap((delta) => [
      ...(delta.tool_calls ?? []),
      ...(delta.function_call && !delta.tool_calls?.length ? [{ function: delta.function_call }] : []),
    ]),
  )
  const parts = readReasoning(deltas)
  // A server that has a field for reasoning has already taken it out of the text.
  const { tag, reasoning, text } = parts.length > 0 ? { text: content } : splitThinking(content)
  if (reasoning) parts.push({ type: 'reasoning', text: reasoning, native: { tag } })
  if (parts.length === 0 && calls.length > 0) parts.push(...emptyReasoning(deltas))
  return [...parts, { type: 'text', text }, ...calls]
}

/**
 * The chunks from the end of the reply on, or none if it was cut off. Some servers send no finish reason. Their reply
 * is complete if it came as one body, or if its stream ends with a usage-only chunk and then `[DONE]`.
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

interface Call {
  index: number | undefined
  id: string
  name: string
  text: string
  extra?: Json
}

/** Assembles tool calls from their streamed fragments. */
function assembleCalls(fragments: Fragment[]): ToolCall[] {
  const calls: Call[] = []
  for (const { index, id = '', function: fn, custom, extra_content: extra } of fragments) {
    const name = fn?.name ?? custom?.name ?? ''
    const next: Call = { index, id, name, text: argumentText(fn?.arguments ?? custom?.input), extra }
    const candidates = index === undefined ? calls : calls.filter((call) => call.index === index)
    const open = candidates.findLast((call) => id !== '' && call.id === id) ?? candidates.at(-1)
    if (!open || startsAnother(open, next)) {
      calls.push(next)
      continue
    }
    open.id ||= id
    open.name ||= next.name
    open.text += next.text
    open.extra ??= extra
  }
  return calls
    .filter(({ id, name, text }) => id || name || text)
    .map(({ id, name, text, extra }) => ({
      type: 'call',
      id,
      name,
      ...inputFrom(text),
      ...(extra && { native: { extra_content: extra } }),
    }))
}

/** Some servers send the same index for every call, or none, and some repeat the id and the name in each fragment. */
function startsAnother(open: Call, next: Call): boolean {
  const differs = (field: 'id' | 'name'): boolean =>
    open[field] !== '' && next[field] !== '' && open[field] !== next[field]
  if (differs('id') || differs('name')) return true
  return next.name !== '' && next.text.trim() !== '' && open.text.trimEnd().endsWith('}') && isObject(jsonIn(open.text))
}

const UsageReport = z.object({
  prompt_tokens: count,
  completion_tokens: count,
  total_tokens: lenient(count),
  prompt_tokens_details: inputDetails,
  completion_tokens_details: outputDetails,
  // Where Mistral, DeepSeek and Moonshot count cached tokens.
  num_cached_tokens: lenient(count),
  prompt_cache_hit_tokens: lenient(count),
  cached_tokens: lenient(count),
})

const ChatCost = z.object({
  cost: dollars,
  is_byok: lenient(z.boolean()),
  cost_details: lenient(z.object({ upstream_inference_cost: dollars })),
})

/** Chat counts as Responses does, except that Gemini's reasoning shows only in the total. */
function chatUsage(report: unknown, usd: number | undefined): Usage | undefined {
  const { data } = UsageReport.safeParse(report)
  if (!data) return undefined
  const outputTokens = Math.max(data.completion_tokens, (data.total_tokens ?? 0) - data.prompt_tokens)
  return normalizeUsage({
    inputTokens: data.prompt_tokens,
    outputTokens,
    cacheReadTokens:
      data.prompt_tokens_details?.cached_tokens ??
      data.num_cached_tokens ??
      data.prompt_cache_hit_tokens ??
      data.cached_tokens,
    cacheWriteTokens: data.prompt_tokens_details?.cache_write_tokens,
    reasoningTokens: data.completion_tokens_details?.reasoning_tokens ?? outputTokens - data.completion_tokens,
    usd,
  })
}

/** What OpenRouter says that a call cost. With the user's own upstream key, `cost` is only the router's fee. */
function chatCost(report: unknown): number | undefined {
  const { cost, is_byok, cost_details } = ChatCost.safeParse(report).data ?? {}
  const upstream = is_byok ? cost_details?.upstream_inference_cost : 0
  return cost === undefined || upstream === undefined ? undefined : cost + upstream
}
