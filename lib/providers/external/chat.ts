import { isObject } from '../../formats/json.js'
import type { ModelMessage, ToolCall } from '../model.js'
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

const CAP_FIELDS = ['max_tokens', 'max_completion_tokens']
const SEARCHES_BY_ITSELF = /:online$|-search-(preview|api)|(^|\/)(sonar|compound)\b/
const FINISH_REASONS = { end: 'stop', pause: 'stop', length: 'length', refusal: 'content_filter' }

/** Chat Completions. */
export const chat: Dialect = {
  read(body) {
    refuseFields(body, [
      'audio',
      'web_search_options',
      'search_parameters',
      'plugins',
      'models',
      'fallbacks',
      'prediction',
    ])
    if (SEARCHES_BY_ITSELF.test(textIn(body.model)))
      throw unmeterable(`the searches that ${textIn(body.model)} makes by itself`, 'Use another model.')
    const messages = objectsIn(body.messages)
    const isSystem = ({ role }: Json): boolean => role === 'system' || role === 'developer'
    const opening = messages[0] && isSystem(messages[0]) ? messages.shift() : undefined
    const caps = CAP_FIELDS.flatMap((field) => numberIn(body[field]) ?? []).filter((cap) => cap > 0)
    return {
      prompt: {
        system: opening && joinedText(opening.content),
        messages: messages.map(toMessage),
        tools: [...objectsIn(body.tools).map(definitionOf), ...objectsIn(body.functions)].map(specOf),
        outputSchema: schemaIn(fieldOf(body.response_format, 'json_schema')),
      },
      maxOutputTokens: caps.length > 0 ? Math.min(...caps) : undefined,
    }
  },

  limit(body, { maxOutputTokens }, { baseUrl, vendor: { protocol, chat: dialect, hasOllamaApi } }) {
    const isOpenAi = protocol === 'responses' || /\.azure\.com(\/|$)/.test(baseUrl)
    const fields = CAP_FIELDS.filter((field) => typeof body[field] === 'number')
    const own = isOpenAi ? 'max_completion_tokens' : (dialect?.capField ?? 'max_tokens')
    // Ollama ignores the newer field without a word.
    if (fields.length === 0 || hasOllamaApi) fields.push(own)
    const options = isObject(body.stream_options) ? body.stream_options : {}
    return {
      ...body,
      ...Object.fromEntries(fields.map((field) => [field, maxOutputTokens])),
      ...(body.stream === true && !dialect?.noStreamOptions && { stream_options: { ...options, include_usage: true } }),
    }
  },

  isProvisional({ choices, usage, error }) {
    if (error || (usage && objectsIn(choices).length === 0)) return false
    return objectsIn(choices).every(
      ({ delta, finish_reason }) =>
        !finish_reason && !(isObject(delta) && (objectsIn(delta.tool_calls).length > 0 || delta.function_call)),
    )
  },

  // Code that did not ask for this chunk reads `choices[0]` of every one.
  isUnasked: ({ choices, usage }, { stream_options }) =>
    Boolean(usage) && objectsIn(choices).length === 0 && !(isObject(stream_options) && stream_options.include_usage),

  write({ parts, stop, usage: { inputTokens, outputTokens } }, { model }, id) {
    const content = parts.map((part) => (part.type === 'text' ? part.text : '')).join('')
    const calls = parts.filter((part) => part.type === 'call').map(toToolCall)
    const message = { role: 'assistant', content, tool_calls: calls.length > 0 ? calls : undefined }
    const finish_reason = stop === 'end' && calls.length > 0 ? 'tool_calls' : FINISH_REASONS[stop]
    const usage = {
      prompt_tokens: inputTokens,
      completion_tokens: outputTokens,
      total_tokens: inputTokens + outputTokens,
    }
    const head = { id, object: 'chat.completion.chunk', created: 0, model }
    return {
      whole: { ...head, object: 'chat.completion', choices: [{ index: 0, message, finish_reason }], usage },
      events: [
        { ...head, choices: [{ index: 0, delta: message, finish_reason: null }] },
        { ...head, choices: [{ index: 0, delta: {}, finish_reason }], usage },
        '[DONE]',
      ],
    }
  },
}

/** Any other type of tool is one that the provider runs itself. */
function definitionOf(tool: Json): Json {
  const definition = tool.function ?? tool.custom
  if (isObject(definition)) return definition
  throw unmeterable(`the provider's tool "${textIn(tool.type)}"`)
}

function toMessage({
  role,
  content,
  name,
  tool_call_id,
  tool_calls,
  function_call,
  reasoning_content,
}: Json): ModelMessage {
  if (role === 'tool' || role === 'function') {
    return {
      role: 'tool',
      callId: textIn(tool_call_id),
      name: textIn(name),
      content: contentIn(content),
      isError: false,
    }
  }
  if (role !== 'assistant') return { role: 'user', content: contentIn(content) }
  const calls = (function_call ? [{ function: function_call }] : objectsIn(tool_calls)).map((call: Json) => {
    const { name, arguments: given, input } = [call.function, call.custom].find(isObject) ?? {}
    return callOf(call.id, name, given ?? input)
  })
  const reasoning =
    typeof reasoning_content === 'string' ? [{ type: 'reasoning' as const, text: reasoning_content }] : []
  return { role, parts: [...reasoning, { type: 'text', text: joinedText(content) }, ...calls] }
}

function toToolCall({ id, name, input, malformed }: ToolCall, index: number): Json {
  return { index, id, type: 'function', function: { name, arguments: malformed ?? JSON.stringify(input) } }
}
