import { sizeOf, type Image } from './images.js'
import type { Content, Message, ModelRequest, Part } from './model.js'
import { textTokens } from './text-tokens.js'

// What providers and chat templates wrap around the text, in tokens.
const PER_REQUEST = 40
const PER_MESSAGE = 8
const PER_CALL = 30
const PER_TOOL = 15
const TOOL_INSTRUCTIONS = 500
const SCHEMA_INSTRUCTIONS = 150

// Some providers charge a flat rate for an image, and all scale a large one down.
const IMAGE = { least: 1200, most: 5000, pixelsPerToken: 600 }

/** A cautious count of the tokens that these messages add to a prompt. The count of a list is the sum of its parts'. */
export function estimateMessages(messages: Message[]): number {
  return sum(messages, (message) => PER_MESSAGE + messageTokens(message))
}

/** A cautious count of the tokens in a prompt before its first message. */
export function estimatePreamble({
  system = '',
  tools = [],
  outputSchema,
}: Partial<Pick<ModelRequest, 'system' | 'tools' | 'outputSchema'>>): number {
  const declared = sum(
    tools,
    (tool) => PER_TOOL + textTokens(`${tool.name} ${tool.description}`) + jsonTokens(tool.schema),
  )
  return (
    PER_REQUEST +
    textTokens(system) +
    (tools.length > 0 ? TOOL_INSTRUCTIONS + declared : 0) +
    (outputSchema ? SCHEMA_INSTRUCTIONS + jsonTokens(outputSchema) : 0)
  )
}

function messageTokens(message: Message): number {
  if (message.role === 'assistant') return sum(message.parts, partTokens)
  return (message.role === 'tool' ? PER_CALL : 0) + sum(message.content, contentTokens)
}

function contentTokens(content: Content): number {
  return content.type === 'text' ? textTokens(content.text) : imageTokens(content)
}

function partTokens(part: Part): number {
  if (part.type === 'text') return textTokens(part.text)
  // Reasoning that came encrypted is billed in full when it is sent back, and only its length shows how much there is.
  const sealed = part.native ? Math.ceil(JSON.stringify(part.native).length / 3) : 0
  if (part.type === 'reasoning') return Math.max(textTokens(part.text), sealed)
  return PER_CALL + textTokens(part.name) + jsonTokens(part.input) + sealed
}

function imageTokens(image: Image): number {
  const size = sizeOf(image)
  if (!size) return IMAGE.most
  return Math.min(IMAGE.most, Math.max(IMAGE.least, Math.ceil((size.width * size.height) / IMAGE.pixelsPerToken)))
}

function jsonTokens(value: unknown): number {
  return textTokens(JSON.stringify(value ?? null))
}

function sum<T>(items: readonly T[], count: (item: T) => number): number {
  return items.reduce((total, item) => total + count(item), 0)
}
