import {
  checkConversation,
  checkImage,
  checkPdf,
  checkReasoningKept,
  checkStrictSchema,
  checkToolChoice,
  checkTools,
  demand,
  digest,
  onlyFields,
} from './checks.js'
import { pieces } from './turns.js'

const FIELDS =
  'model max_tokens system messages tools tool_choice thinking output_config cache_control stream metadata stop_sequences service_tier temperature'
const BLOCK_FIELDS = {
  text: 'type text',
  image: 'type source',
  document: 'type source title',
  server_tool_use: 'type id name input',
  web_search_tool_result: 'type tool_use_id content',
  thinking: 'type thinking signature',
  redacted_thinking: 'type data',
  tool_use: 'type id name input',
  tool_result: 'type tool_use_id content is_error',
}
const SCHEMA = {
  allRequired: false,
  refused: '$schema $ref oneOf minimum maximum exclusiveMinimum exclusiveMaximum minLength maxLength maxItems',
}
const ERROR_TYPES = {
  400: 'invalid_request_error',
  401: 'authentication_error',
  402: 'billing_error',
  403: 'permission_error',
  404: 'not_found_error',
  413: 'request_too_large',
  429: 'rate_limit_error',
  529: 'overloaded_error',
}

const error = (status, message) => ({ type: 'error', error: { type: ERROR_TYPES[status] ?? 'api_error', message } })
const prefix = (body, end) =>
  digest(body.model, body.system, body.tools, body.output_config?.format, body.messages.slice(0, end))

export const anthropic = { path: '/v1/messages', error, prefix, read, write }

function read({ body, headers }, { key, issued }) {
  const keys = [headers['x-api-key'], headers.authorization?.replace('Bearer ', '')].filter(Boolean)
  demand(keys.length === 1 && keys[0] === key, `invalid x-api-key ${keys}`, 401)
  demand(['2026-10-21', '2023-06-01'].includes(headers['anthropic-version']), 'anthropic-version is required')
  onlyFields(body, FIELDS, 'body')
  demand(Number.isInteger(body.max_tokens) && body.max_tokens > 0, 'max_tokens is required')
  demand(body.system === undefined || readBlocks(body.system).text, 'system must not be blank')
  const takesTemperature =
    headers['anthropic-version'] === '2023-06-01' && /-4-[0-6]\b/.test(body.model) && !body.thinking
  demand(body.temperature === undefined || takesTemperature, 'temperature is not supported')
  const isForced = ['any', 'tool'].includes(body.tool_choice?.type)
  demand(!isForced || !(/-5-5/.test(body.model) || body.thinking?.type === 'enabled'), 'a tool cannot be forced')
  const search = body.tools?.find(({ type }) => type === 'web_search_20250305')
  demand(search?.max_uses !== 0, 'max_uses must be 1 or more')
  const tools = (body.tools ?? [])
    .filter((tool) => tool !== search)
    .map(({ name, input_schema }) => ({ name, schema: input_schema }))
  checkTools(tools)
  checkToolChoice(body.tool_choice?.name, tools)
  checkThinking(body)
  if (body.output_config?.format) checkStrictSchema(body.output_config.format.schema, SCHEMA)

  const messages = body.messages.flatMap(({ role, content: given }, at) => {
    const content = blocksOf(given)
    demand(role === (at % 2 === 0 ? 'user' : 'assistant'), 'roles must alternate, starting with the user')
    demand(content.length > 0, `messages.${at}: content must not be empty`)
    if (role === 'user') return readUser(content)
    const message = readAssistant(content, () => prefix(body, at))
    // Earlier thinking may be left out, as long as no later signature depends on it.
    if (at === body.messages.length - 2) checkReasoningKept(message, () => prefix(body, at), issued)
    return message
  })
  checkConversation(messages)
  return {
    system: body.system,
    tools: tools.map(({ name }) => name),
    messages,
    maxOutputTokens: body.max_tokens,
    maxSearches: search ? (search.max_uses ?? Infinity) : 0,
    answered: messages.flatMap(({ callId }) => callId ?? []),
  }
}

function checkThinking({ model, thinking, max_tokens, output_config }) {
  const takesBudget = /-4-[0-5]\b/.test(model)
  const efforts = takesBudget ? [undefined] : [undefined, 'low', 'medium', 'high', 'xhigh', 'max']
  const isTooNew = output_config?.effort === 'xhigh' && model.endsWith('-4-6')
  demand(efforts.includes(output_config?.effort) && !isTooNew, `${model} does not take this effort`)
  if (!thinking) return
  demand(thinking.type === (takesBudget ? 'enabled' : 'adaptive'), `${model} does not take ${thinking.type} thinking`)
  const budget = thinking.budget_tokens
  demand(!takesBudget || (budget >= 1024 && budget < max_tokens), 'budget_tokens must be from 1024 to under max_tokens')
}

function blocksOf(content) {
  return typeof content === 'string' ? [{ type: 'text', text: content }] : content
}

function readBlocks(content) {
  const blocks = blocksOf(content)
  for (const block of blocks) {
    onlyFields(block, BLOCK_FIELDS[block.type] ?? '', block.type)
    demand(block.type !== 'text' || block.text.trim(), 'text blocks must not be blank')
  }
  const urlsOf = (kind) =>
    blocks.flatMap(({ type, source }) => (type === kind ? `data:${source.media_type};base64,${source.data}` : []))
  const [images, { length: files }] = [urlsOf('image'), urlsOf('document').map(checkPdf)]
  images.forEach(checkImage)
  return {
    text: blocks.flatMap(({ text }) => text ?? []).join('\n\n'),
    ...(images.length > 0 && { images }),
    ...(files > 0 && { files }),
  }
}

function readUser(content) {
  const results = content.filter(({ type }) => type === 'tool_result')
  demand(
    results.every((result, at) => content[at] === result),
    'tool results must come first',
  )
  const said = readBlocks(content)
  return [
    ...results.map(({ tool_use_id, content, is_error = false }) => ({
      role: 'tool',
      callId: tool_use_id,
      isError: is_error,
      ...readBlocks(content),
    })),
    ...(content.length > results.length ? [{ role: 'user', ...said }] : []),
  ]
}

function readAssistant(content, before) {
  demand(!content.at(-1).type.endsWith('thinking'), 'the last block must not be thinking')
  const thoughts = content.filter(({ type }) => type === 'thinking')
  for (const { thinking, signature } of thoughts) {
    demand(
      signature === digest(before(), thinking),
      'a thinking block is altered, or bound to a different conversation',
    )
  }
  for (const { id } of content.filter(({ type }) => type === 'server_tool_use')) {
    demand(
      content.some(({ tool_use_id }) => tool_use_id === id),
      `the search ${id} has no result`,
    )
  }
  const calls = content.filter(({ type }) => type === 'tool_use').map(({ id, name, input }) => ({ id, name, input }))
  return { role: 'assistant', ...readBlocks(content), calls, reasoning: thoughts[0]?.thinking }
}

function write({ serial, searches, reasoning, text, calls, stop, usage }, body) {
  const signature = digest(prefix(body), reasoning)
  const blocks = [
    reasoning && {
      start: { type: 'thinking', thinking: '', signature: '' },
      deltas: [
        ...pieces(reasoning).map((thinking) => ({ type: 'thinking_delta', thinking })),
        { type: 'signature_delta', signature },
      ],
      whole: () => ({ thinking: reasoning, signature }),
    },
    ...Array.from({ length: searches }, (_, at) => `srvtoolu_${serial}_${at}`).flatMap((id, at) => [
      {
        start: { type: 'server_tool_use', id, name: 'web_search', input: {} },
        deltas: [{ type: 'input_json_delta', partial_json: `{"query":"query ${at}"}` }],
        whole: () => ({ input: { query: `query ${at}` } }),
      },
      {
        start: {
          type: 'web_search_tool_result',
          tool_use_id: id,
          content: [
            { type: 'web_search_result', url: 'https://example.com/', title: 'Example', encrypted_content: 'abc' },
          ],
        },
        deltas: [],
        whole: () => ({}),
      },
    ]),
    text && {
      start: { type: 'text', text: '' },
      deltas: pieces(text).map((piece) => ({ type: 'text_delta', text: piece })),
      whole: () => ({ text }),
    },
    ...calls.map(({ id, name, json }) => ({
      start: { type: 'tool_use', id, name, input: {} },
      deltas: pieces(json).map((partial_json) => ({ type: 'input_json_delta', partial_json })),
      whole: () => ({ input: JSON.parse(json) }),
    })),
  ].filter(Boolean)
  const stop_reason = { length: 'max_tokens', refusal: 'refusal' }[stop] ?? (calls.length > 0 ? 'tool_use' : 'end_turn')
  const searched = searches > 0 && { server_tool_use: { web_search_requests: searches } }
  const counts = usage && {
    input_tokens: usage.input - usage.cacheRead - usage.cacheWrite,
    cache_read_input_tokens: usage.cacheRead,
    cache_creation_input_tokens: usage.cacheWrite,
    output_tokens: usage.output,
    ...searched,
  }
  const message = { id: `msg_${serial}`, type: 'message', role: 'assistant', model: body.model, content: [] }
  return {
    content: [
      { type: 'message_start', message: { ...message, usage: counts && { ...counts, output_tokens: 1 } } },
      { type: 'ping' },
      ...blocks.flatMap(({ start, deltas }, index) => [
        { type: 'content_block_start', index, content_block: start },
        ...deltas.map((delta) => ({ type: 'content_block_delta', index, delta })),
        { type: 'content_block_stop', index },
      ]),
    ],
    ending: [
      {
        type: 'message_delta',
        delta: { stop_reason },
        usage: usage && { input_tokens: null, output_tokens: usage.output, ...searched },
      },
      { type: 'message_stop' },
    ],
    failure: error(529, 'Overloaded'),
    whole: () => ({
      ...message,
      content: blocks.map(({ start, whole }) => ({ ...start, ...whole() })),
      stop_reason,
      usage: counts,
    }),
  }
}
