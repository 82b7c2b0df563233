import { z } from 'zod'
import type { Endpoint } from '../endpoint.js'
import { dataUrlOf, fileFieldsOf } from '../media.js'
import type { Content, Delta, Part, Usage } from '../model.js'
import { argumentText, inputFrom, lenient, maybeNumber, maybeText, urlsIn, type Json } from './json.js'
import {
  bearer,
  optionDropped,
  unknownContent,
  unusualStop,
  type Draft,
  type Prompt,
  type Protocol,
} from './protocol.js'
import { answerFormat, OPENAI_LIMITS } from './schemas.js'
import { textOf, withErrorMark, type AssistantTurn, type UserTurn } from './turns.js'
import { count, dollars, inputDetails, normalizeUsage, outputDetails } from './usage.js'

/** The models that reason by default. The others reject the `reasoning` field. */
const REASONS = /^(o\d|gpt-([5-9]|\d\d+\b))(?!.*-chat)/
/** These models decide for themselves whether to reason, and some reject the `reasoning` field even so. */
const MAY_REASON = /^grok/
const ENDINGS = new Set(['response.completed', 'response.incomplete', 'response.failed', 'error'])
const DELTAS = new Map<string | undefined, Delta['type']>([
  ['response.output_text.delta', 'text'],
  ['response.refusal.delta', 'text'],
  ['response.reasoning_summary_text.delta', 'reasoning'],
  ['response.reasoning_text.delta', 'reasoning'],
])
const PARAGRAPH = '\n\n'

const Texts = lenient(z.array(z.object({ type: maybeText, text: maybeText, refusal: maybeText })))
const Item = z.object({
  type: maybeText,
  id: maybeText,
  phase: maybeText,
  content: Texts,
  summary: Texts,
  encrypted_content: maybeText,
  call_id: maybeText,
  name: maybeText,
  arguments: z.unknown().optional(),
  input: maybeText,
  status: maybeText,
  action: lenient(z.looseObject({ query: maybeText, url: maybeText })),
  operation: z.unknown().optional(),
})
type Item = z.infer<typeof Item>

const Event = z.looseObject({
  type: maybeText,
  output_index: maybeNumber,
  item: lenient(Item),
  delta: maybeText,
  response: lenient(
    z.object({
      status: maybeText,
      output: lenient(z.array(Item)),
      incomplete_details: lenient(z.object({ reason: maybeText })),
      error: z.unknown().optional(),
      usage: z.unknown().optional(),
    }),
  ),
})
type Event = z.infer<typeof Event>

/** A reasoning item without its text. The two lists hold the lengths of the paragraphs joined in the part's text. */
const Reasoning = z.object({
  id: maybeText,
  encrypted_content: maybeText,
  summary: z.array(z.number()),
  content: z.array(z.number()),
})

/** OpenAI's Responses API, with nothing stored on the server. */
export const responses: Protocol<Event> = {
  path: '/responses',
  headers: bearer,
  event: Event,
  isLast: ({ type = '' }) => ENDINGS.has(type),
  deltaReader: () => ({ read: deltasOf }),
  unpack: (body) => [{ type: body.error ? 'response.failed' : `response.${String(body.status)}`, response: body }],
  decode,

  encode(prompt, endpoint) {
    const { turns, tools, maxOutputTokens, effort, temperature, toolChoice, maxWebSearches } = prompt
    const { id } = endpoint
    const { system, schema } = answerFormat(prompt, endpoint, OPENAI_LIMITS)
    const reasons = effort === undefined ? REASONS.test(id) : effort !== 'none'
    const functions = tools.map(({ name, description, schema }) => ({
      type: 'function',
      name,
      description,
      parameters: schema,
      // Without this, the server may rewrite the schema so that optional arguments are required.
      strict: false,
    }))
    const offered = maxWebSearches ? [...functions, { type: 'web_search' }] : functions
    const include = [
      ...(reasons || MAY_REASON.test(id) ? ['reasoning.encrypted_content'] : []),
      ...(maxWebSearches ? ['web_search_call.action.sources'] : []),
    ]
    const dropsTemperature = temperature !== undefined && reasons && REASONS.test(id)
    const body = {
      model: id,
      max_output_tokens: maxOutputTokens,
      stream: true,
      store: false,
      instructions: system,
      tools: offered.length > 0 ? offered : undefined,
      tool_choice: typeof toolChoice === 'object' ? { type: 'function', name: toolChoice.tool } : toolChoice,
      max_tool_calls: maxWebSearches,
      temperature: dropsTemperature ? undefined : temperature,
      input: turns.flatMap((turn) => (turn.role === 'user' ? userItems(turn) : assistantItems(turn))),
      text: schema && { format: { type: 'json_schema', name: 'answer', schema, strict: true } },
      reasoning: reasons ? { effort, summary: 'auto' } : effort && { effort },
      include: include.length > 0 ? include : undefined,
    }
    const warnings = dropsTemperature ? [optionDropped('temperature', `${id} takes none while it reasons`)] : []
    return { body, enforcesSchema: schema !== undefined, warnings }
  },
}

function userItems({ results, content }: UserTurn): Json[] {
  const outputs = results.map((result) => ({
    type: 'function_call_output',
    call_id: result.callId,
    output: toInput(withErrorMark(result)),
  }))
  return content.length > 0 ? [...outputs, { role: 'user', content: toInput(content) }] : outputs
}

function toInput(content: Content[]): string | Json[] {
  if (content.every((piece) => piece.type === 'text')) return textOf(content)
  return content.map((piece) => {
    if (piece.type === 'text') return { type: 'input_text', text: piece.text }
    if (piece.type === 'file') return { type: 'input_file', ...fileFieldsOf(piece) }
    return { type: 'input_image', image_url: dataUrlOf(piece), detail: 'auto' }
  })
}

function assistantItems({ parts }: AssistantTurn): Json[] {
  // An item's id links it to the reasoning that produced it, and is rejected without that reasoning.
  const withIds = parts.some((part) => reasoningItem(part))
  return parts.flatMap<Json>((part) => {
    const id = withIds ? part.native?.id : undefined
    if (part.type === 'reasoning') return reasoningItem(part) ?? []
    if (part.type === 'search') return id === undefined ? [] : { type: 'web_search_call', ...part.native }
    if (part.type === 'call') {
      return { type: 'function_call', id, call_id: part.id, name: part.name, arguments: JSON.stringify(part.input) }
    }
    const message = { type: 'message', role: 'assistant', phase: part.native?.phase }
    if (id === undefined) return { ...message, content: part.text }
    return { ...message, id, status: 'completed', content: [{ type: 'output_text', text: part.text, annotations: [] }] }
  })
}

function reasoningItem(part: Part): Json | undefined {
  if (part.type !== 'reasoning') return undefined
  const { data } = Reasoning.safeParse(part.native)
  // With nothing stored, the server cannot find an item by its id alone.
  if (!data || (!data.encrypted_content && data.content.length === 0)) return undefined
  let at = 0
  const next = (type: string, length: number): Json => {
    const text = part.text.slice(at, at + length)
    at += length + PARAGRAPH.length
    return { type, text }
  }
  const summary = data.summary.map((length) => next('summary_text', length))
  const content = data.content.map((length) => next('reasoning_text', length))
  return { type: 'reasoning', ...data, summary, content: content.length > 0 ? content : undefined }
}

function deltasOf(event: Event): Delta[] {
  const type = DELTAS.get(event.type)
  return type ? [{ type, text: event.delta ?? '' }] : []
}

function decode(events: Event[], { maxOutputTokens }: Prompt, { vendor }: Endpoint): Draft {
  const last = events.at(-1)
  const response = ENDINGS.has(last?.type ?? '') ? last?.response : undefined
  const items = itemsOf(events, response?.output ?? [])
  const draft: Draft = { parts: [], warnings: [], usage: responsesUsage(response?.usage, vendor.reportsCost === true) }
  for (const item of items) {
    const part = toPart(item)
    if (part) draft.parts.push(part)
    const unread = part ? (item.content ?? []).filter((piece) => (piece.text ?? piece.refusal) === undefined) : [item]
    draft.warnings.push(...unread.map(({ type }) => unknownContent(type)))
  }
  const webSearches = draft.parts.filter(({ type }) => type === 'search').length
  if (draft.usage && webSearches > 0) draft.usage.webSearches = webSearches

  if (last?.type === 'error') return { ...draft, error: last }
  if (!response) return draft
  if (last?.type === 'response.failed' || response.status === 'failed') {
    return { ...draft, error: response.error ?? 'no reason was given' }
  }
  if (last?.type === 'response.incomplete' || response.status === 'incomplete') {
    const reason = response.incomplete_details?.reason ?? 'incomplete'
    if (reason !== 'max_output_tokens') draft.warnings.push(unusualStop(reason))
    return { ...draft, stop: reason === 'content_filter' ? 'refusal' : 'length' }
  }
  if (response.status !== undefined && response.status !== 'completed')
    return { ...draft, unknownReason: response.status }
  if (items.some((item) => item.content?.some((piece) => piece.type === 'refusal')))
    return { ...draft, stop: 'refusal' }
  // llama.cpp reports a reply as completed even when the cap truncated it.
  return { ...draft, stop: draft.usage?.outputTokens === maxOutputTokens ? 'length' : 'end' }
}

/** Each item from the best source that has it: its own closing event, the final response, or its deltas so far. */
function itemsOf(events: Event[], final: Item[]): Item[] {
  const opened = new Map<number, { item: Item; text: string }>()
  const closed = new Map<number, Item>()
  for (const { type, output_index: index, item, delta = '' } of events) {
    if (type === 'response.output_item.added' && item) opened.set(index ?? opened.size, { item, text: '' })
    if (type === 'response.output_item.done' && item) closed.set(index ?? closed.size, item)
    const open = opened.get(index ?? opened.size - 1)
    if (open && (DELTAS.has(type) || type === 'response.function_call_arguments.delta')) open.text += delta
  }
  const unfinished = [...opened].map(([index, { item, text }]): [number, Item] => [
    index,
    item.type === 'reasoning'
      ? { type: item.type, summary: [{ text }] }
      : { ...item, content: [{ text }], arguments: text },
  ])
  return [...new Map([...unfinished, ...final.entries(), ...closed])].sort(([a], [b]) => a - b).map(([, item]) => item)
}

function toPart(item: Item): Part | undefined {
  const { id, phase, encrypted_content } = item
  const [summary = [], content = []] = [item.summary, item.content].map((pieces) =>
    pieces?.map((piece) => piece.text ?? piece.refusal ?? ''),
  )
  switch (item.type) {
    case 'message':
      return {
        type: 'text',
        text: content.join(''),
        ...(phase === 'commentary' && { commentary: true }),
        native: { ...(id && { id }), ...(phase && { phase }) },
      }
    case 'function_call': {
      const { call_id = '', name = '' } = item
      return {
        type: 'call',
        id: call_id,
        name,
        ...inputFrom(argumentText(item.arguments)),
        ...(id && { native: { id } }),
      }
    }
    case 'reasoning': {
      const lengths = { summary: summary.map((text) => text.length), content: content.map((text) => text.length) }
      const native = { ...(id && { id }), ...(encrypted_content && { encrypted_content }), ...lengths }
      return { type: 'reasoning', text: [...summary, ...content].join(PARAGRAPH), native }
    }
    case 'web_search_call': {
      const { status, action: { sources, ...action } = {} } = item
      const text = item.action?.query ?? item.action?.url ?? ''
      return { type: 'search', text, sources: urlsIn(sources), native: { id, status, action } }
    }
    default:
      return otherCall(item)
  }
}

/** A call to a kind of tool that only another SDK offers. A built-in one, such as `shell_call`, is named for its type. */
function otherCall({ type = '', call_id: id, name, input, action, operation }: Item): Part | undefined {
  if (id === undefined || !type.endsWith('_call')) return undefined
  return { type: 'call', id, name: name ?? type.replace(/_call$/, ''), input: input ?? action ?? operation ?? {} }
}

const UsageReport = z.object({
  input_tokens: count,
  output_tokens: count,
  input_tokens_details: inputDetails,
  output_tokens_details: outputDetails,
  cost_in_usd_ticks: dollars,
})

const TICKS_PER_DOLLAR = 1e10

/** Responses counts cached tokens within the input, and reasoning within the output. */
function responsesUsage(report: unknown, reportsCost: boolean): Usage | undefined {
  const { data } = UsageReport.safeParse(report)
  if (!data) return undefined
  return normalizeUsage({
    inputTokens: data.input_tokens,
    outputTokens: data.output_tokens,
    cacheReadTokens: data.input_tokens_details?.cached_tokens,
    cacheWriteTokens: data.input_tokens_details?.cache_write_tokens,
    reasoningTokens: data.output_tokens_details?.reasoning_tokens,
    usd: reportsCost && data.cost_in_usd_ticks !== undefined ? data.cost_in_usd_ticks / TICKS_PER_DOLLAR : undefined,
  })
}
