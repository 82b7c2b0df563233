import { anthropic } from './anthropic.js'
import { chat } from './chat.js'
import type { Endpoint, ModelMemory } from './connect.js'
import { readEvents } from './events.js'
import { excerpt, modelError, streamFailure } from './failures.js'
import { withFallbacks, type Prepared, type Sendable } from './fallbacks.js'
import { withProviderFields } from './fields.js'
import { textOf, toTurns } from './history.js'
import { post } from './http.js'
import { ModelError, type Message, type ModelRequest, type Part, type Reply, type Usage } from './model.js'
import { callIds, toolNames, type ToolNames } from './names.js'
import type { Draft, Prompt, Protocol, Warning } from './protocol.js'
import { responses } from './responses.js'
import { toolSchema } from './schemas.js'

/** One attempt at a reply from a built-in provider. */
export function generate(endpoint: Endpoint, request: ModelRequest, memory: ModelMemory): Promise<Reply> {
  return withFallbacks(request, memory.refused, (sendable) => {
    switch (endpoint.vendor.protocol) {
      case 'anthropic':
        return prepare(anthropic, endpoint, sendable, memory)
      case 'responses':
        return prepare(responses, endpoint, sendable, memory)
      case 'chat':
        return prepare(chat, endpoint, sendable, memory)
    }
  })
}

function prepare<Event>(
  protocol: Protocol<Event>,
  endpoint: Endpoint,
  request: Sendable,
  memory: ModelMemory,
): Prepared {
  const names = toolNames(request.tools.map((tool) => tool.name))
  const prompt = toPrompt(request, endpoint, names)
  const encoded = protocol.encode(prompt, endpoint)
  const merged = withProviderFields(encoded.body, request.providerFields, request.maxOutputTokens)

  async function send(): Promise<Reply> {
    const json = memory.encodeBody(merged.body, request.messages[0] ?? request)
    const { events, broken } = await listen(protocol, endpoint, json, request)
    const draft = protocol.decode(events, prompt, endpoint)
    const { stop, usage, usd } = draft
    const parts = fromWire(draft.parts, request.messages, names)

    // Once a reply has reached its end, a connection that breaks can cost it only its usage.
    if (stop === undefined || draft.error !== undefined) {
      const cause = failureOf(endpoint, draft, broken)
      throw new ModelError(cause.code, cause.message, {
        ...cause.failure,
        ...(usage && { usage }),
        ...(parts.length > 0 && { partial: parts }),
        cause: cause.cause,
      })
    }
    const warnings = [
      ...encoded.warnings,
      ...merged.warnings,
      ...draft.warnings,
      ...truncation(endpoint, prompt, usage),
    ]
    return {
      parts,
      stop,
      ...(usage ? { usage } : usd !== undefined && { usd }),
      ...(warnings.length > 0 && { warnings }),
    }
  }
  return { enforcesSchema: encoded.enforcesSchema, send }
}

function toPrompt(request: Sendable, endpoint: Endpoint, names: ToolNames): Prompt {
  const { system, outputSchema, mustAnswer, mayEnforceSchema, maxOutputTokens, effort } = request
  return {
    system: system?.trim() ? system : undefined,
    turns: toTurns(request.messages, endpoint.name, names),
    tools: request.tools.map((tool) => ({ ...tool, name: names.toWire(tool.name), schema: toolSchema(tool.schema) })),
    outputSchema,
    mustAnswer,
    mayEnforceSchema,
    maxOutputTokens,
    effort,
  }
}

/** Sends the request, and gathers events until the last of them or a failure. */
async function listen<Event>(
  protocol: Protocol<Event>,
  endpoint: Endpoint,
  json: Buffer,
  { signal, onDelta }: ModelRequest,
): Promise<{ events: Event[]; broken?: ModelError }> {
  const headers = { 'user-agent': 'stepbook', ...protocol.headers(endpoint.key) }
  const chunks = post(endpoint, { path: protocol.path, headers, json, signal })
  const narrate = protocol.narrator()
  const events: Event[] = []
  try {
    for await (const event of readEvents(chunks, protocol, endpoint)) {
      events.push(event)
      if (onDelta) for (const delta of narrate(event)) if (delta.text !== '') onDelta(delta)
      if (protocol.isLast(event)) break
    }
    return { events }
  } catch (error) {
    if (signal.aborted || !(error instanceof ModelError)) throw error
    return { events, broken: error }
  }
}

/** Gives calls their declared names, and ids that the conversation has not used. */
function fromWire(parts: Part[], messages: Message[], names: ToolNames): Part[] {
  const earlier = messages.flatMap((message) => (message.role === 'assistant' ? message.parts : []))
  const claimId = callIds(
    'portable',
    earlier.flatMap((part) => (part.type === 'call' ? [part.id] : [])),
  )
  return parts
    .filter((part) => part.type !== 'text' || part.text !== '')
    .map((part) =>
      part.type === 'call' ? { ...part, id: claimId(part, true), name: names.fromWire(part.name) } : part,
    )
}

/** Why a reply that did not reach a known end has failed. */
function failureOf(endpoint: Endpoint, { error, unknownReason, parts }: Draft, broken?: ModelError): ModelError {
  if (error !== undefined)
    return streamFailure(
      endpoint,
      error,
      parts.some((part) => part.type !== 'text' || part.text),
    )
  if (unknownReason !== undefined) {
    const message = `the reply ended for the unknown reason "${excerpt(unknownReason, endpoint)}", so it may be incomplete.`
    return modelError(endpoint, 'unknown_stop', message, { transient: false, billed: true })
  }
  const message = 'the response ended before the reply was complete.'
  return broken ?? modelError(endpoint, 'stream_cut', message, { transient: true, billed: true })
}

/** A word takes at least one token, so a server that counted fewer tokens than there were words did not read them all. */
function truncation({ vendor, name }: Endpoint, { system, turns }: Prompt, usage: Usage | undefined): Warning[] {
  if (!vendor.truncatesPrompts || !usage) return []
  const said = turns.flatMap((turn) => (turn.role === 'user' ? [turn, ...turn.results] : []))
  const text = [system, ...said.map(({ content }) => textOf(content))].join(' ')
  const words = text.match(/[\p{L}\p{M}\p{N}]+/gu)?.length ?? 0
  if (usage.inputTokens >= words) return []
  const message =
    `${name} read ${usage.inputTokens} tokens of a prompt of over ${words} words, so it seems to have dropped the rest. ` +
    "Raise OLLAMA_CONTEXT_LENGTH on the server, and set the model's contextTokens to match."
  return [{ code: 'prompt_truncated', message }]
}
