import { withProviderFields } from '../fields.js'
import { base64Of, type Image, type Pdf } from '../media.js'
import type { Content, ModelRequest, Part } from '../model.js'
import type { ToolNames } from '../names.js'
import {
  optionDropped,
  textOf,
  toolSchema,
  toTurns,
  withSchemaInstruction,
  type Json,
  type PromptTurn,
  type Warning,
} from '../protocols/index.js'

/** The model that a call is for, and the version of the interface that it speaks. */
export interface Target {
  name: string
  version: string
}

/** A request as the options of `doStream`. */
export function callOptionsOf(
  request: ModelRequest,
  { name, version }: Target,
  names: ToolNames,
): { options: Json; warnings: Warning[] } {
  const { outputSchema, maxOutputTokens, temperature, toolChoice, effort, signal } = request
  // Providers differ in which schemas they can enforce, and the interface does not say. The caller validates the answer.
  const system = outputSchema ? withSchemaInstruction(request.system, outputSchema) : request.system
  const turns = toTurns(request.messages, name, names)
  const tools = request.tools.map(({ name, description, schema }) => ({
    type: 'function',
    name: names.toWire(name),
    description,
    inputSchema: toolSchema(schema),
  }))
  const { body: providerOptions, warnings } = withProviderFields({}, request.providerFields, maxOutputTokens)
  if (effort !== undefined && version === 'v3') {
    warnings.push(optionDropped('effort', "AI SDK 6 has no such setting. Use the provider's own, in providerFields"))
  }
  const options = {
    prompt: [
      ...(system?.trim() ? [{ role: 'system', content: system }] : []),
      ...turns.flatMap((turn, at) => messagesOf(turn, turns[at - 1], version)),
    ],
    tools: tools.length > 0 ? tools : undefined,
    toolChoice:
      typeof toolChoice === 'object'
        ? { type: 'tool', toolName: names.toWire(toolChoice.tool) }
        : toolChoice && { type: toolChoice },
    maxOutputTokens,
    temperature,
    reasoning: effort,
    providerOptions,
    abortSignal: signal,
  }
  return { options, warnings }
}

function messagesOf(turn: PromptTurn, previous: PromptTurn | undefined, version: string): Json[] {
  if (turn.role === 'assistant') return [{ role: 'assistant', content: turn.parts.map(assistantPart) }]
  const calls = previous?.role === 'assistant' ? previous.parts.filter((part) => part.type === 'call') : []
  const results = turn.results.map(({ callId, content, isError }) => ({
    type: 'tool-result',
    toolCallId: callId,
    toolName: calls.find(({ id }) => id === callId)?.name ?? 'unknown',
    output: content.every(({ type }) => type === 'text')
      ? { type: isError ? 'error-text' : 'text', value: textOf(content) }
      : { type: 'content', value: content.map((piece) => resultPart(piece, version)) },
  }))
  const content = turn.content.map((piece) => (piece.type === 'text' ? piece : filePart(piece, version)))
  return [
    { role: 'tool', content: results },
    { role: 'user', content },
  ].filter((message) => message.content.length > 0)
}

/** A part's `native` is the `providerMetadata` that came with it, which holds signatures. */
function assistantPart(part: Part): Json {
  const providerOptions = part.native
  if (part.type !== 'call') return { type: part.type, text: part.text, providerOptions }
  return { type: 'tool-call', toolCallId: part.id, toolName: part.name, input: part.input, providerOptions }
}

function resultPart(piece: Content, version: string): Json {
  if (piece.type === 'text') return piece
  return { ...filePart(piece, version), ...(version === 'v3' && { type: `${piece.type}-data` }) }
}

function filePart(media: Image | Pdf, version: string): Json {
  const data = base64Of(media)
  const filename = media.type === 'file' ? (media.name ?? 'document.pdf') : undefined
  return { type: 'file', mediaType: media.mediaType, filename, data: version === 'v3' ? data : { type: 'data', data } }
}
