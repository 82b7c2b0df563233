import { isObject } from '../../formats/json.js'
import type { ModelMessage, Part, ToolSpec } from '../model.js'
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

/** The types of tool that the caller runs. */
const CLIENT_TOOLS = ['function', 'custom', 'local_shell', 'shell', 'apply_patch', 'computer', 'computer_use_preview']
const PROVISIONAL_EVENT =
  /^(keepalive$|response\.(created|in_progress|queued|content_part|output_text|refusal|reasoning\w*|web_search_call)\b)/
const PROVISIONAL_ITEMS = ['message', 'reasoning', 'web_search_call']
const MIN_OUTPUT_TOKENS = 16

/** OpenAI's Responses. */
export const responses: Dialect = {
  read(body) {
    // A stored `prompt` may bring tools of its own, which cannot be seen from here.
    refuseFields(body, ['background', 'prompt', 'plugins', 'models'])
    const tools = objectsIn(body.tools)
    const isSearch = ({ type }: Json): boolean => textIn(type).startsWith('web_search')
    const items = typeof body.input === 'string' ? [{ role: 'user', content: body.input }] : objectsIn(body.input)
    return {
      prompt: {
        system: typeof body.instructions === 'string' ? body.instructions : undefined,
        messages: toMessages(items),
        tools: tools.filter((tool) => !isSearch(tool)).flatMap(specsOf),
        outputSchema: schemaIn(fieldOf(body.text, 'format')),
      },
      maxOutputTokens: numberIn(body.max_output_tokens),
      minOutputTokens: MIN_OUTPUT_TOKENS,
      searches: tools.some(isSearch) ? { most: numberIn(body.max_tool_calls) } : undefined,
      continuesStored: Boolean(body.previous_response_id ?? body.conversation) || items.some(isStored),
    }
  },

  limit: (body, { maxOutputTokens, maxWebSearches }) => ({
    ...body,
    max_output_tokens: maxOutputTokens,
    ...(maxWebSearches && { max_tool_calls: maxWebSearches }),
  }),

  isProvisional: ({ type, item }) =>
    isObject(item) ? PROVISIONAL_ITEMS.includes(textIn(item.type)) : PROVISIONAL_EVENT.test(textIn(type)),

  write({ parts, stop, usage: { inputTokens, outputTokens } }, { model }, id) {
    const output = parts.flatMap((part, at) => toItem(part, `${id}_${at}`))
    const reason = { length: 'max_output_tokens', refusal: 'content_filter', end: undefined, pause: undefined }[stop]
    const usage = {
      input_tokens: inputTokens,
      input_tokens_details: { cached_tokens: 0 },
      output_tokens: outputTokens,
      output_tokens_details: { reasoning_tokens: 0 },
      total_tokens: inputTokens + outputTokens,
    }
    const head = { id, object: 'response', created_at: 0, model, status: 'in_progress', output: [] }
    const whole = {
      ...head,
      status: reason ? 'incomplete' : 'completed',
      incomplete_details: reason ? { reason } : null,
      output,
      usage,
    }
    const events = [
      { type: 'response.created', response: head },
      ...output.flatMap(eventsOf),
      { type: `response.${whole.status}`, response: whole },
    ]
    return { whole, events: events.map((event, sequence_number) => ({ ...event, sequence_number })) }
  },
}

/** Whether an item is only the id of one that the provider has. */
function isStored({ type, encrypted_content, content }: Json): boolean {
  return type === 'item_reference' || (type === 'reasoning' && !encrypted_content && !content)
}

function specsOf(tool: Json): ToolSpec[] {
  const { type, environment } = tool
  if (type === 'namespace') return objectsIn(tool.tools).flatMap(specsOf)
  const isHosted = isObject(environment) && textIn(environment.type).startsWith('container')
  if (isHosted || !CLIENT_TOOLS.includes(textIn(type))) throw unmeterable(`the provider's tool "${textIn(type)}"`)
  return [specOf(type === 'computer_use_preview' ? { type: 'computer' } : tool)]
}

/** A reply comes back as several items in a row, which make one message. */
function toMessages(items: Json[]): ModelMessage[] {
  const messages: ModelMessage[] = []
  for (const item of items) {
    const { type, role, content, call_id, output } = item
    const last = messages.at(-1)
    if (type === 'additional_tools') throw unmeterable('an input item of the type "additional_tools"')
    if (textIn(type).endsWith('_output')) {
      const content = contentIn(isObject(output) ? [output] : output)
      messages.push({ role: 'tool', callId: textIn(call_id), name: '', content, isError: false })
    } else if (role !== undefined && role !== 'assistant') messages.push({ role: 'user', content: contentIn(content) })
    else if (last?.role === 'assistant') last.parts.push(toPart(item))
    else messages.push({ role: 'assistant', parts: [toPart(item)] })
  }
  return messages
}

function toPart(item: Json): Part {
  const { type, role, content, phase, call_id, name, arguments: given, input, action, operation } = item
  if (role === 'assistant')
    return { type: 'text', text: joinedText(content), ...(phase === 'commentary' && { commentary: true }) }
  if (type === 'function_call') return callOf(call_id, name, given)
  if (call_id === undefined) return { type: 'reasoning', text: '', native: item }
  return {
    type: 'call',
    id: textIn(call_id),
    name: textIn(name ?? type).replace(/_call$/, ''),
    input: input ?? action ?? operation ?? {},
  }
}

function toItem(part: Part, id: string): Json[] {
  const status = 'completed'
  if (part.type === 'text') {
    return [
      {
        type: 'message',
        id,
        role: 'assistant',
        status,
        content: [{ type: 'output_text', text: part.text, annotations: [] }],
      },
    ]
  }
  if (part.type !== 'call') return []
  return [
    {
      type: 'function_call',
      id,
      call_id: part.id,
      name: part.name,
      arguments: part.malformed ?? JSON.stringify(part.input),
      status,
    },
  ]
}

function eventsOf(item: Json, output_index: number): Json[] {
  const [part] = objectsIn(item.content)
  const place = { item_id: item.id, output_index, content_index: 0 }
  const filling = part
    ? [
        { type: 'response.content_part.added', ...place, part: { ...part, text: '' } },
        { type: 'response.output_text.delta', ...place, delta: part.text, logprobs: [] },
      ]
    : [{ type: 'response.function_call_arguments.delta', ...place, delta: item.arguments }]
  return [
    {
      type: 'response.output_item.added',
      output_index,
      item: { ...item, ...(part ? { content: [] } : { arguments: '' }) },
    },
    ...filling,
    { type: 'response.output_item.done', output_index, item },
  ]
}
