import { withCurrentKey, type Endpoint } from './endpoint.js'
import { withFallbacks, type Prepared, type RejectedParts, type Sendable } from './fallbacks.js'
import { withProviderFields } from './fields.js'
import { ModelError, type Model, type ModelRequest, type Reply, type Usage } from './model.js'
import { toolNames, type ToolNames } from './names.js'
import {
  fromWire,
  PROTOCOLS,
  textOf,
  toolSchema,
  toTurns,
  type Prompt,
  type Protocol,
  type Warning,
} from './protocols/index.js'
import { bodyEncoder, failureOf, post, readEvents, type BodyEncoder } from './transport/index.js'

/** Calls one model of a built-in provider. */
export type Client = Pick<Model, 'generate'>

/** Creates a client. Across calls it caches encoded texts and remembers what the server has rejected. */
export function clientFor(endpoint: Endpoint): Client {
  const protocol = PROTOCOLS[endpoint.vendor.protocol]
  const encodeBody = bodyEncoder()
  const rejected: RejectedParts = { schemas: new Set(), images: new WeakSet() }
  return {
    async generate(request) {
      const current = await withCurrentKey(endpoint)
      return withFallbacks(request, rejected, (sendable) => prepare(protocol, current, sendable, encodeBody))
    },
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
    const { events, streamError } = await collectEvents(protocol, endpoint, { json, headers: encoded.headers }, request)
    const draft = protocol.decode(events, prompt, endpoint)
    const { stop, usage, usd } = draft
    const parts = fromWire(draft.parts, request.messages, names)

    // Once a reply is complete, a broken connection can lose only its usage report.
    if (stop === undefined || draft.error !== undefined) throw failureOf(endpoint, { ...draft, parts }, streamError)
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
  const { temperature, toolChoice, maxWebSearches } = request
  return {
    system: system?.trim() ? system : undefined,
    turns: toTurns(request.messages, endpoint.name, names),
    tools: request.tools.map((tool) => ({ ...tool, name: names.toWire(tool.name), schema: toolSchema(tool.schema) })),
    outputSchema,
    mustAnswer,
    mayEnforceSchema,
    maxOutputTokens,
    effort,
    temperature,
    toolChoice: typeof toolChoice === 'object' ? { tool: names.toWire(toolChoice.tool) } : toolChoice,
    maxWebSearches,
  }
}

/** Sends the request, and collects events until the last one or a failure. */
async function collectEvents<Event>(
  protocol: Protocol<Event>,
  endpoint: Endpoint,
  { json, headers: own }: { json: Buffer; headers?: Record<string, string> },
  { signal, onDelta }: ModelRequest,
): Promise<{ events: Event[]; streamError?: ModelError }> {
  const headers = { 'user-agent': 'stepbook', ...protocol.headers(endpoint.key), ...own }
  const chunks = post(endpoint, { path: protocol.path, headers, json, signal })
  const deltas = protocol.deltaReader()
  const events: Event[] = []
  try {
    for await (const { event } of readEvents(chunks, protocol, endpoint)) {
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
