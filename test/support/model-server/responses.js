import {
  checkConversation,
  checkReasoningKept,
  checkStrictSchema,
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
  'model instructions input tools tool_choice max_output_tokens reasoning include text store stream metadata prompt_cache_key parallel_tool_calls service_tier'
const ITEM_FIELDS = {
  message: 'type id role content status phase',
  reasoning: 'type id summary content encrypted_content',
  function_call: 'type id call_id name arguments status',
  function_call_output: 'type call_id output',
}

const prefix = (body, end) => digest(body.model, body.input.slice(0, end))

export const responses = { path: '/v1/responses', error: openaiError, prefix, read, write }

function read({ body, headers }, { key, issued }) {
  demand(headers.authorization === `Bearer ${key}`, `Incorrect API key provided: ${headers.authorization}`, 401)
  onlyFields(body, FIELDS, 'body')
  demand(
    Number.isInteger(body.max_output_tokens) && body.max_output_tokens >= 16,
    'max_output_tokens must be 16 or more',
  )
  demand(body.store === false, 'this account keeps no data, so store must be false')
  demand(!body.model.startsWith('grok') || body.include, 'encrypted reasoning must be asked for')
  demand(!body.model.startsWith('gpt-4') || !(body.reasoning || body.include), `${body.model} does not reason`)
  for (const tool of body.tools ?? []) demand(typeof tool.strict === 'boolean', `${tool.name}: state strict`)
  const tools = (body.tools ?? []).map(({ name, parameters }) => ({ name, schema: parameters }))
  checkTools(tools)
  if (body.text?.format) {
    demand(body.text.format.name, 'text.format.name is required')
    checkStrictSchema(body.text.format.schema, OPENAI_SCHEMA)
  }

  const messages = []
  const prefixes = new Map()
  for (const [at, item] of body.input.entries()) {
    const type = item.type ?? 'message'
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
  if (item.type === 'function_call') {
    message.calls.push({ id: item.call_id, name: item.name, input: JSON.parse(item.arguments) })
  } else {
    demand(item.role === 'assistant', `unknown role ${item.role}`)
    message.text = [message.text, readContent(item.content, 'output_text').text].filter(Boolean).join('\n\n')
  }
}

function write({ serial, reasoning, text, calls, stop, usage }, { model }) {
  const suffix = reasoning ? '_reasoned' : ''
  const summary = reasoning.split('\n\n').map((paragraph) => ({ type: 'summary_text', text: paragraph }))
  const refused = stop === 'refusal'
  const outputs = [
    reasoning && {
      added: { type: 'reasoning', id: `rs_${serial}`, summary: [] },
      done: { summary, encrypted_content: digest(model, `rs_${serial}`, summary) },
      stream: ['reasoning_summary_text', reasoning],
    },
    (text || refused) && {
      added: { type: 'message', id: `msg_${serial}${suffix}`, role: 'assistant', content: [] },
      done: {
        phase: calls.length > 0 ? 'commentary' : 'final_answer',
        content: [refused ? { type: 'refusal', refusal: text } : { type: 'output_text', text, annotations: [] }],
      },
      stream: [refused ? 'refusal' : 'output_text', text],
    },
    ...calls.map(({ id, name, json }) => ({
      added: { type: 'function_call', id: `fc_${id}${suffix}`, call_id: id, name, arguments: '' },
      done: { arguments: json },
      stream: ['function_call_arguments', json],
    })),
  ].filter(Boolean)
  const response = {
    id: `resp_${serial}`,
    status: stop === 'length' ? 'incomplete' : 'completed',
    incomplete_details: stop === 'length' ? { reason: 'max_output_tokens' } : null,
    error: null,
    output: outputs.map(({ added, done }) => ({ ...added, ...done })),
    usage: usage && {
      input_tokens: usage.input,
      input_tokens_details: { cached_tokens: usage.cacheRead, cache_write_tokens: usage.cacheWrite },
      output_tokens: usage.output,
      cost_in_usd_ticks: usage.usd && usage.usd * 1e10,
    },
  }
  return {
    content: [
      { type: 'response.created', response: { id: response.id, status: 'in_progress', output: [] } },
      { type: 'keepalive' },
      ...outputs.flatMap(({ added, stream: [kind, whole] }, output_index) => [
        { type: 'response.output_item.added', output_index, item: added },
        ...pieces(whole).map((delta) => ({ type: `response.${kind}.delta`, output_index, delta })),
        { type: 'response.output_item.done', output_index, item: response.output[output_index] },
      ]),
    ],
    ending: [{ type: `response.${response.status}`, response }],
    failure: { type: 'error', code: 'server_is_overloaded', message: 'Overloaded', param: null },
    whole: () => response,
  }
}
