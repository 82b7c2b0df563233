import { isObject } from '../../formats/json.js'
import type { ModelMessage, Part } from '../model.js'
import type { Json } from '../protocols/index.js'
import {
  callOf,
  contentIn,
  fieldOf,
  joinedText,
  numberIn,
  objectsIn,
  refuseFields,
  schemaIn,
  specOf,
  textIn,
  unmeterable,
  type Dialect,
} from './dialect.js'

/** The types of tool that the caller runs. A tool with no type is one too. */
const CLIENT_TOOL = /^(custom$|bash_|text_editor_|computer_|memory_)/
const PROVISIONAL_EVENTS = ['message_start', 'ping', 'content_block_delta', 'content_block_stop']
const PROVISIONAL_BLOCKS = ['text', 'thinking', 'redacted_thinking', 'server_tool_use', 'web_search_tool_result']
const MIN_THINKING_BUDGET = 1024
const STOP_REASONS = { end: 'end_turn', pause: 'pause_turn', length: 'max_tokens', refusal: 'refusal' }

/** Anthropic's Messages. */
export const anthropic: Dialect = {
  read(body) {
    refuseFields(body, ['mcp_servers', 'container', 'fallbacks', 'compaction', 'thread', 'resumption'])
    const tools = objectsIn(body.tools)
    const [search, ...more] = tools.filter(({ type }) => type && !CLIENT_TOOL.test(textIn(type)))
    const other = search && isSearch(search) ? more[0] : search
    if (other) throw unmeterable(`the provider's tool "${textIn(other.type)}"`)
    return {
      prompt: {
        system: body.system === undefined ? undefined : joinedText(body.system),
        messages: objectsIn(body.messages).flatMap(toMessages),
        tools: tools.filter((tool) => tool !== search).map(specOf),
        outputSchema: schemaIn(fieldOf(body.output_config, 'format') ?? body.output_format),
      },
      maxOutputTokens: numberIn(body.max_tokens),
      minOutputTokens: budgetOf(body) === undefined ? undefined : MIN_THINKING_BUDGET + 1,
      searches: search && { most: numberIn(search.max_uses) },
    }
  },

  limit(body, { maxOutputTokens, maxWebSearches }) {
    const limited: Json = { ...body, max_tokens: maxOutputTokens }
    // The budget must be under the cap, and should leave room for an answer.
    if (isObject(body.thinking) && (budgetOf(body) ?? 0) >= maxOutputTokens && maxOutputTokens !== body.max_tokens) {
      limited.thinking = { ...body.thinking, budget_tokens: Math.max(MIN_THINKING_BUDGET, maxOutputTokens >> 1) }
    }
    if (maxWebSearches) {
      limited.tools = objectsIn(body.tools).map((tool) =>
        isSearch(tool) ? { ...tool, max_uses: maxWebSearches } : tool,
      )
    }
    return limited
  },

  isProvisional: ({ type, content_block: block }) =>
    isObject(block) ? PROVISIONAL_BLOCKS.includes(textIn(block.type)) : PROVISIONAL_EVENTS.includes(textIn(type)),

  write({ parts, stop, usage: { inputTokens, outputTokens } }, { model }, id) {
    const blocks = parts.flatMap(toBlock)
    const hasCalls = parts.some(({ type }) => type === 'call')
    const ending = { stop_reason: stop === 'end' && hasCalls ? 'tool_use' : STOP_REASONS[stop], stop_sequence: null }
    const usage = { input_tokens: inputTokens, output_tokens: outputTokens }
    const message = { id, type: 'message', role: 'assistant', model, content: [], usage }
    return {
      whole: { ...message, content: blocks.map(({ whole }) => whole), ...ending },
      events: [
        { type: 'message_start', message },
        ...blocks.flatMap(({ start, delta }, index) => [
          { type: 'content_block_start', index, content_block: start },
          { type: 'content_block_delta', index, delta },
          { type: 'content_block_stop', index },
        ]),
        { type: 'message_delta', delta: ending, usage },
        { type: 'message_stop' },
      ],
    }
  },
}

function isSearch({ type }: Json): boolean {
  return textIn(type).startsWith('web_search_')
}

function budgetOf({ thinking }: Json): number | undefined {
  return isObject(thinking) ? numberIn(thinking.budget_tokens) : undefined
}

function toMessages({ role, content }: Json): ModelMessage[] {
  const blocks = typeof content === 'string' ? [{ type: 'text', text: content }] : objectsIn(content)
  if (role === 'assistant') return [{ role, parts: blocks.map(toPart) }]
  const results = blocks.filter(({ type }) => type === 'tool_result')
  const rest = contentIn(blocks.filter(({ type }) => type !== 'tool_result'))
  return [
    ...results.map(({ tool_use_id, content, is_error }: Json): ModelMessage => {
      return {
        role: 'tool',
        callId: textIn(tool_use_id),
        name: '',
        content: contentIn(content),
        isError: is_error === true,
      }
    }),
    ...(rest.length > 0 ? [{ role: 'user' as const, content: rest }] : []),
  ]
}

function toPart({ type, text, thinking, id, name, input, ...native }: Json): Part {
  if (type === 'text') return { type, text: textIn(text) }
  return type === 'tool_use' ? callOf(id, name, input) : { type: 'reasoning', text: textIn(thinking), native }
}

function toBlock(part: Part): { whole: Json; start: Json; delta: Json }[] {
  if (part.type === 'text') {
    const { type, text } = part
    return [{ whole: { type, text }, start: { type, text: '' }, delta: { type: 'text_delta', text } }]
  }
  if (part.type !== 'call') return []
  const whole = { type: 'tool_use', id: part.id, name: part.name, input: part.input }
  const delta = { type: 'input_json_delta', partial_json: JSON.stringify(part.input) }
  return [{ whole, start: { ...whole, input: {} }, delta }]
}
