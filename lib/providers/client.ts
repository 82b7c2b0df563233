import type { Endpoint } from './endpoint.js'
import { withFallbacks, type Prepared, type RejectedParts, type Sendable } from './fallbacks.js'
import { withProviderFields } from './fields.js'
import { ModelError, type Message, type Model, type ModelRequest, type Part, type Reply, type Usage } from './model.js'
import { callIds, toolNames, type ToolNames } from './names.js'
import {
  PROTOCOLS,
  textOf,
  toolSchema,
  toTurns,
  type Draft,
  type Prompt,
  type Protocol,
  type Warning,
} from './protocols/index.js'
import {
  bodyEncoder,
  excerpt,
  modelError,
  post,
  readEvents,
  streamFailure,
  type BodyEncoder,
} from './transport/index.js'

/** Calls one model of a built-in provider. */
export type Client = Pick<Model, 'generate'>

/** Creates a client. Across calls it caches encoded texts and remembers what the server has rejected. */
export function clientFor(endpoint: Endpoint): Client {
  const protocol = PROTOCOLS[endpoint.vendor.protocol]
  const encodeBody = bodyEncoder()
  const rejected: RejectedParts = { schemas: new Set(), images: new WeakSet() }
  return {
    generate: (request) =>
      withFallbacks(request, rejected, (sendable) => prepare(protocol, endpoint, sendable, encodeBody)),
  }
}

function prepare<Event>(
  protocol: Protocol<Event>,
  endpoint: Endpoint,
  request: Sendable,
  encodeBody: BodyEncoder,
): Prepared {
  const names = toolNames(request.tools.map((tool) => tool.name))
  const prompt = toPrompt(request, endpoint, names)
  const encoded = protocol.encode(prompt, endpoint)
  const merged = withProviderFields(encoded.body, request.providerFields, request.maxOutputTokens)

  async function send(): Promise<Reply> {
    const json = encodeBody(merged.body, request.messages[0] ?? request)
    const { events, streamError } = await collectEvents(protocol, endpoint, json, request)
    const draft = protocol.decode(events, prompt, endpoint)
    const { stop, usage, usd } = draft
    const parts = fromWire(draft.parts, request.messages, names)

    // Once a reply is complete, a broken connection can lose only its usage report.
    if (stop === undefined || draft.error !== undefined) {
      const cause = failureOf(endpoint, draft, streamError)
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
      ...truncationWarnings(endpoint, prompt, usage),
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

/** Sends the request, and collects events until the last one or a failure. */
async function collectEvents<Event>(
  protocol: Protocol<Event>,
  endpoint: Endpoint,
  json: Buffer,
  { signal, onDelta }: ModelRequest,
): Promise<{ events: Event[]; streamError?: ModelError }> {
  const headers = { 'user-agent': 'stepbook', ...protocol.headers(endpoint.key) }
  const chunks = post(endpoint, { path: protocol.path, headers, json, signal })
  const deltas = protocol.deltaReader()
  const events: Event[] = []
  try {
    for await (const event of readEvents(chunks, protocol, endpoint)) {
      events.push(event)
      if (onDelta) for (const delta of deltas.read(event)) if (delta.text !== '') onDelta(delta)
      if (protocol.isLast(event)) break
    }
    return { events }
  } catch (error) {
    if (signal.aborted || !(error instanceof ModelError)) throw error
    return { events, streamError: error }
  }
}

/** Restores the declared names of calls, and assigns ids that the conversation has not used. */
function fromWire(parts: Part[], messages: Message[], names: ToolNames): Part[] {
  const claimId = callIds('portable', callIdsIn(messages))
  return parts
    .filter((part) => part.type !== 'text' || part.text !== '')
    .map((part) =>
      part.type === 'call' ? { ...part, id: claimId(part, true), name: names.fromWire(part.name) } : part,
    )
}

function* callIdsIn(messages: Message[]): Generator<string> {
  for (const message of messages) {
    if (message.role === 'assistant') for (const part of message.parts) if (part.type === 'call') yield part.id
  }
}

/** The error for a reply that did not end with a known stop reason. */
function failureOf(endpoint: Endpoint, { error, unknownReason, parts }: Draft, streamError?: ModelError): ModelError {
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
  return streamError ?? modelError(endpoint, 'stream_cut', message, { transient: true, billed: true })
}

/** A word takes at least one token, so a server that counted fewer tokens than words has truncated the prompt. */
function truncationWarnings(
  { vendor, name }: Endpoint,
  { system, turns }: Prompt,
  usage: Usage | undefined,
): Warning[] {
  if (!vendor.truncatesPrompts || !usage) return []
  const userContent = turns.flatMap((turn) => (turn.role === 'user' ? [turn, ...turn.results] : []))
  const text = [system, ...userContent.map(({ content }) => textOf(content))].join(' ')
  const words = text.match(/[\p{L}\p{M}\p{N}]+/gu)?.length ?? 0
  if (usage.inputTokens >= words) return []
  const message =
    `${name} read ${usage.inputTokens} tokens of a prompt of over ${words} words, so it seems to have dropped the rest. ` +
    "Raise OLLAMA_CONTEXT_LENGTH on the server, and set the model's contextTokens to match."
  return [{ code: 'prompt_truncated', message }]
}
