import {
  checkConversation,
  checkReasoningKept,
  checkStrictSchema,
  checkToolChoice,
  checkTools,
  demand,
  digest,
  onlyFields,
  OPENAI_SCHEMA,
  openaiError,
  readContent,
  readResult,
} from './checks.js'
import { pieces } from './turns.js'

const FIELDS =
  'model instructions input tools tool_choice max_output_tokens reasoning include text store stream metadata prompt_cache_key parallel_tool_calls service_tier temperature max_tool_calls'
const ITEM_FIELDS = {
  message: 'type id role content status phase',
  reasoning: 'type id summary content encrypted_content',
  function_call: 'type id call_id name arguments status',
  function_call_output: 'type call_id output status',
  web_search_call: 'type id status action',
}

const prefix = (body, end) => digest(body.model, body.input.slice(0, end))

export const responses = { path: '/v1/responses', error: openaiError, prefix, read, write }

function read({ body, headers }, { key, issued, forSdk }) {
  demand(headers.authorization === `Bearer ${key}`, `Incorrect API key provided: ${headers.authorization}`, 401)
  onlyFields(body, FIELDS, 'body')
  demand(
    Number.isInteger(body.max_output_tokens) && body.max_output_tokens >= 16,
    'max_output_tokens must be 16 or more',
  )
  demand(forSdk || body.store === false, 'this account keeps no data, so store must be false')
  demand(!body.model.startsWith('grok') || body.include, 'encrypted reasoning must be asked for')
  demand(
    !body.model.startsWith('gpt-4') ||
      forSdk ||
      !(body.reasoning || body.include?.includes('reasoning.encrypted_content')),
    `${body.model} does not reason`,
  )
  demand(body.temperature === undefined || !body.reasoning?.summary, 'temperature is not supported with this model')
  const functions = (body.tools ?? []).filter(({ type }) => type !== 'web_search')
  for (const tool of functions) demand(forSdk || typeof tool.strict === 'boolean', `${tool.name}: state strict`)
  const tools = functions.map(({ name, parameters }) => ({ name, schema: parameters }))
  checkTools(tools)
  checkToolChoice(body.tool_choice?.name, tools)
  if (body.text?.format && body.text.format.type !== 'text') {
    demand(body.text.format.name, 'text.format.name is required')
    checkStrictSchema(body.text.format.schema, OPENAI_SCHEMA)
  }

  const messages = []
  const prefixes = new Map()
  const input = typeof body.input === 'string' ? [{ role: 'user', content: body.input }] : body.input
  for (const [at, item] of input.entries()) {
    const type = item.type ?? 'message'
    if (forSdk && (type === 'item_reference' || ['system', 'developer'].includes(item.role))) continue
    onlyFields(item, ITEM_FIELDS[type] ?? '', type)
    if (type === 'function_call_output') {
      messages.push(readResult(item.call_id, readContent(item.output, 'input_text', 'input_image')))
    } else if (item.role === 'user') {
      messages.push({ role: 'user', ...readContent(item.content, 'input_text', 'input_image') })
    } else {
      if (messages.at(-1)?.role !== 'assistant') {
        messages.push({ role: 'assistant', text: '', calls: [] })
        prefixes.set(messages.at(-1), () => prefix(body, at))
      }
      readOutputItem(item, body.input[at + 1], messages.at(-1), body.model)
    }
  }
  for (const [message, before] of prefixes) checkReasoningKept(message, before, issued)
  checkConversation(messages)
  return {
    system: body.instructions,
    tools: tools.map(({ name }) => name),
    messages,
    maxOutputTokens: body.max_output_tokens,
    maxSearches: functions.length < body.tools?.length ? (body.max_tool_calls ?? Infinity) : 0,
    answered: messages.flatMap(({ callId }) => callId ?? []),
  }
}

function readOutputItem(item, next, message, model) {
  if (item.type === 'reasoning') {
    message.reasoning = item.summary.map(({ text }) => text).join('\n\n')
    demand(item.encrypted_content === digest(model, item.id, item.summary), `${item.id} could not be decrypted`)
    demand(next?.id, `${item.id} was provided without its required following item`)
    return
  }
  demand(!item.id?.endsWith('_reasoned') || message.reasoning, `${item.id} was provided without its reasoning item`)
  if (item.type === 'web_search_call') return
  if (item.type === 'function_call') {
    message.calls.push({ id: item.call_id, name: item.name, input: JSON.parse(item.arguments) })
  } else {
    demand(item.role === 'assistant', `unknown role ${item.role}`)
    message.text = [message.text, readContent(item.content, 'output_text').text].filter(Boolean).join('\n\n')
  }
}

function write({ serial, searches, reasoning, text, calls, stop, usage }, { model, instructions, tools }) {
  const suffix = reasoning ? '_reasoned' : ''
  const summary = reasoning.split('\n\n').map((paragraph) => ({ type: 'summary_text', text: paragraph }))
  const refused = stop === 'refusal'
  const outputs = [
    reasoning && {
      added: { type: 'reasoning', id: `rs_${serial}`, summary: [] },
      done: { summary, encrypted_content: digest(model, `rs_${serial}`, summary) },
      stream: ['reasoning_summary_text', reasoning],
    },
    ...Array.from({ length: searches }, (_, at) => ({
      added: { type: 'web_search_call', id: `ws_${serial}_${at}${suffix}`, status: 'in_progress' },
      done: {
        status: 'completed',
        action: { type: 'search', query: `query ${at}`, sources: [{ type: 'url', url: 'https://example.com/' }] },
      },
      stream: ['web_search_call', ''],
    })),
    (text || refused) && {
      added: { type: 'message', id: `msg_${serial}${suffix}`, role: 'assistant', content: [] },
      done: {
        status: 'completed',
        phase: calls.length > 0 ? 'commentary' : 'final_answer',
        content: [refused ? { type: 'refusal', refusal: text } : { type: 'output_text', text, annotations: [] }],
      },
      stream: [refused ? 'refusal' : 'output_text', text],
    },
    ...calls.map(({ id, name, json }) => ({
      added: { type: 'function_call', id: `fc_${id}${suffix}`, call_id: id, name, arguments: '' },
      done: { arguments: json, status: 'completed' },
      stream: ['function_call_arguments', json],
    })),
  ].filter(Boolean)
  const response = {
    id: `resp_${serial}`,
    object: 'response',
    created_at: 1,
    model,
    instructions,
    tools,
    status: stop === 'length' ? 'incomplete' : 'completed',
    incomplete_details: stop === 'length' ? { reason: 'max_output_tokens' } : null,
    error: null,
    output: outputs.map(({ added, done }) => ({ ...added, ...done })),
    usage: usage && {
      input_tokens: usage.input,
      input_tokens_details: { cached_tokens: usage.cacheRead, cache_write_tokens: usage.cacheWrite },
      output_tokens: usage.output,
      total_tokens: usage.input + usage.output,
      cost_in_usd_ticks: usage.usd && usage.usd * 1e10,
    },
  }
  return {
    content: [
      { type: 'response.created', response: { ...response, status: 'in_progress', output: [], usage: null } },
      { type: 'keepalive' },
      ...outputs.flatMap(({ added, stream: [kind, whole] }, output_index) => [
        { type: 'response.output_item.added', output_index, item: added },
        ...(kind === 'output_text'
          ? [
              {
                type: 'response.content_part.added',
                output_index,
                content_index: 0,
                part: { type: kind, text: '', annotations: [] },
              },
            ]
          : []),
        ...pieces(whole).map((delta) => ({
          type: `response.${kind}.delta`,
          item_id: added.id,
          output_index,
          content_index: 0,
          delta,
        })),
        { type: 'response.output_item.done', output_index, item: response.output[output_index] },
      ]),
    ],
    ending: [{ type: `response.${response.status}`, response }],
    failure: { type: 'error', code: 'server_is_overloaded', message: 'Overloaded', param: null },
    whole: () => response,
  }
}
