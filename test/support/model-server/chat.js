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
  'model messages tools tool_choice stream stream_options response_format temperature top_p top_k seed stop metadata chat_template_kwargs'
const OWN_FIELDS = {
  openai: 'max_tokens max_completion_tokens reasoning_effort user store parallel_tool_calls prompt_cache_key',
  openrouter: 'max_completion_tokens reasoning cache_control provider',
  gemini: 'max_tokens reasoning_effort extra_body',
  groq: 'max_completion_tokens reasoning_effort',
}
const REASONING_FIELDS = { openrouter: 'reasoning_details', ollama: 'reasoning', groq: 'reasoning' }
const GRAMMARS = ['local', 'ollama']
const ID_FORMS = { mistral: /^[a-zA-Z0-9]{9}$/, local: /^([\w-]{1,40}|functions\.[\w-]+:\d+)$/ }
const STAND_IN = 'skip_thought_signature_validator'

const prefix = (body, end) => digest(body.model, body.messages.slice(0, end))
const reasoningField = (vendor) => REASONING_FIELDS[vendor] ?? 'reasoning_content'

export const chat = { path: '/v1/chat/completions', error: openaiError, prefix, read, write }

function read({ body, headers }, { key, vendor, issued, forSdk }) {
  demand(!key || headers.authorization === `Bearer ${key}`, `Incorrect API key provided: ${headers.authorization}`, 401)
  onlyFields(body, `${FIELDS} ${OWN_FIELDS[vendor] ?? 'max_tokens reasoning_effort'}`, 'body')
  demand(vendor !== 'openai' || !body.max_tokens || body.model.startsWith('gpt-4'), 'use max_completion_tokens')
  const cap = body.max_tokens ?? body.max_completion_tokens
  demand(Number.isInteger(cap) && cap > 0, 'an output cap is required')
  demand(body.stream || !body.stream_options, 'stream_options needs stream')
  demand(vendor !== 'mistral' || !body.stream_options, 'stream_options: extra inputs are not permitted')
  demand(body.tools?.length !== 0, 'tools must not be empty')
  for (const tool of body.tools ?? [])
    onlyFields(tool.function, `name description parameters ${forSdk ? 'strict' : ''}`, 'function')
  const tools = (body.tools ?? []).map(({ function: { name, parameters } }) => ({ name, schema: parameters }))
  checkTools(tools)
  checkToolChoice(body.tool_choice?.function?.name, tools)
  demand(body.tools || !body.tool_choice, 'tool_choice needs tools')
  if (body.response_format) {
    demand(!body.tools, 'a response format cannot be used with tools')
    demand(vendor !== 'deepseek', 'this response_format type is unavailable')
    if (!GRAMMARS.includes(vendor)) checkStrictSchema(body.response_format.json_schema.schema, OPENAI_SCHEMA)
  }

  const messages = body.messages.flatMap((message, at) => {
    const { role, content } = message
    if (['system', 'developer'].includes(role) && at === 0) return []
    demand(role === 'tool' || role !== body.messages[at - 1]?.role, 'roles must alternate')
    const followsResult = role === 'user' && body.messages[at - 1]?.role === 'tool'
    demand(!followsResult || body.model.includes('claude'), "unexpected role 'user' after role 'tool'")
    if (role === 'assistant') return readAssistant(message, { vendor, issued, forSdk, before: () => prefix(body, at) })
    demand(content.length > 0, `messages.${at}: content must not be empty`)
    if (role === 'user') return { role, ...readContent(content, 'text', 'image_url') }
    demand(role === 'tool' && typeof content === 'string', `messages.${at} must be a tool's text`)
    return readResult(message.tool_call_id, { text: content })
  })
  checkConversation(messages, ID_FORMS[vendor])
  return {
    system: body.messages.find(({ role }) => role === 'system')?.content,
    tools: tools.map(({ name }) => name),
    messages,
    maxOutputTokens: cap,
    answered: messages.flatMap(({ callId }) => callId ?? []),
  }
}

function readAssistant(sent, { vendor, issued, forSdk, before }) {
  if (!forSdk) onlyFields(sent, `role content tool_calls ${reasoningField(vendor)}`, 'assistant')
  demand(sent.tool_calls?.length !== 0 && (sent.content || sent.tool_calls), 'an assistant message must not be empty')
  demand(vendor !== 'deepseek' || !sent.tool_calls || 'reasoning_content' in sent, 'reasoning_content is missing')
  const calls = (sent.tool_calls ?? []).map((call, at) => {
    if (!forSdk) onlyFields(call, `id type function ${vendor === 'gemini' ? 'extra_content' : ''}`, 'call')
    const signature = call.extra_content?.google.thought_signature
    demand(
      vendor !== 'gemini' || at > 0 || [digest(call.id), STAND_IN].includes(signature),
      'missing thought_signature',
    )
    return { id: call.id, name: call.function.name, input: JSON.parse(call.function.arguments) }
  })
  const detail = sent.reasoning_details?.find(({ type }) => type === 'reasoning.text')
  demand(!detail || detail.signature === digest(detail.text), 'reasoning_details were altered')
  const reasoning = detail?.text ?? sent[reasoningField(vendor)]
  demand(vendor === 'mistral' || !Array.isArray(sent.content), "an assistant's content must be text")
  const text = Array.isArray(sent.content) ? sent.content.map(({ text = '' }) => text).join('') : (sent.content ?? '')
  const message = { role: 'assistant', text, calls, reasoning }
  checkReasoningKept(message, before, issued)
  return message
}

function write({ serial, reasoning, text, calls, stop, usage }, body, vendor) {
  const detail = (fields) => ({ reasoning_details: [{ type: 'reasoning.text', index: 0, ...fields }] })
  const thought = (piece, more) =>
    vendor === 'openrouter'
      ? { reasoning: piece, ...detail({ text: piece, ...more }) }
      : { [reasoningField(vendor)]: piece }
  const signed = { signature: digest(reasoning) }
  const extra = (id, at) =>
    vendor === 'gemini' && at === 0 && { extra_content: { google: { thought_signature: digest(id) } } }
  const deltas = [
    { role: 'assistant', content: '' },
    ...pieces(reasoning).map((piece) => thought(piece)),
    ...(reasoning && vendor === 'openrouter' ? [detail(signed)] : []),
    ...pieces(text).map((content) => ({ content })),
    ...calls.flatMap(({ id, name, json }, at) => {
      const index = vendor === 'gemini' ? undefined : at
      return [
        { index, id, type: 'function', function: { name, arguments: '' } },
        ...pieces(json).map((piece) => ({ index, function: { arguments: piece } })),
        ...(extra(id, at) ? [extra(id, at)] : []),
      ].map((fragment) => ({ tool_calls: [fragment] }))
    }),
  ]
  const calling = calls.length > 0 && vendor !== 'gemini'
  const finish_reason = { length: 'length', refusal: 'content_filter' }[stop] ?? (calling ? 'tool_calls' : 'stop')
  const counts = usage && {
    prompt_tokens: usage.input,
    prompt_tokens_details: { cached_tokens: usage.cacheRead, cache_write_tokens: usage.cacheWrite },
    completion_tokens: usage.output,
    total_tokens: usage.input + usage.output,
    cost: usage.usd,
  }
  const head = { id: `chat_${serial}`, object: 'chat.completion.chunk', created: 1, model: body.model }
  const chunk = (delta, finish_reason = null) => ({
    ...head,
    choices: [{ index: 0, delta, finish_reason }],
  })
  const message = {
    role: 'assistant',
    content: text || null,
    ...(reasoning && thought(reasoning, signed)),
    tool_calls: calls.map(({ id, name, json }, at) => ({
      id,
      type: 'function',
      function: { name, arguments: json },
      ...extra(id, at),
    })),
  }
  return {
    content: deltas.map((delta) => chunk(delta)),
    ending: [
      chunk({}, finish_reason),
      ...(counts && (body.stream_options?.include_usage || vendor === 'mistral')
        ? [{ ...head, choices: [], usage: counts }]
        : []),
      '[DONE]',
    ],
    failure: { error: { code: 503, message: 'Overloaded' } },
    whole: () => ({
      ...head,
      object: 'chat.completion',
      choices: [{ index: 0, message, finish_reason }],
      usage: counts,
    }),
  }
}
