import { pageCountOf, sizeOf, type Image } from '../media.js'
import type { Content, ModelMessage, ModelRequest, Part } from '../model.js'

// What providers and chat templates wrap around the text, in tokens.
const PER_REQUEST = 40
const PER_MESSAGE = 8
const PER_CALL = 30
const PER_TOOL = 15
const TOOL_INSTRUCTIONS = 500
const SCHEMA_INSTRUCTIONS = 150

// Some providers charge a flat rate for an image, and all scale a large one down.
const IMAGE = { min: 1200, max: 5000, pixelsPerToken: 600 }
// A model reads each page of a PDF as text and as an image.
const PDF = { perPage: 4000, pagesIfUnknown: 10 }

/** A reply costs a little more as input than it did as output, because of the markup around it and its calls. */
export const FRAMING_TOKENS = 32
/** What the results of one web search may add to a call's input. */
export const TOKENS_PER_SEARCH = 10_000

/** A conservative estimate of the tokens that these messages add to a prompt. It is additive over messages. */
export function estimateMessages(messages: ModelMessage[]): number {
  return sum(messages, (message) => PER_MESSAGE + messageTokens(message))
}

/** A conservative estimate of the tokens in a prompt before its first message. */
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

function messageTokens(message: ModelMessage): number {
  if (message.role === 'assistant') return sum(message.parts, partTokens)
  return (message.role === 'tool' ? PER_CALL : 0) + sum(message.content, contentTokens)
}

function contentTokens(content: Content): number {
  if (content.type === 'file') return PDF.perPage * (pageCountOf(content) || PDF.pagesIfUnknown)
  return content.type === 'text' ? textTokens(content.text) : imageTokens(content)
}

function partTokens(part: Part): number {
  if (part.type === 'text') return textTokens(part.text)
  // Encrypted reasoning is billed in full when it is sent back, and its length is the only clue to its size.
  const encrypted = part.native ? Math.ceil(JSON.stringify(part.native).length / 3) : 0
  if (part.type !== 'call') return Math.max(textTokens(part.text), encrypted)
  return PER_CALL + textTokens(part.name) + jsonTokens(part.input) + encrypted
}

function imageTokens(image: Image): number {
  const size = sizeOf(image)
  if (!size) return IMAGE.max
  return Math.min(IMAGE.max, Math.max(IMAGE.min, Math.ceil((size.width * size.height) / IMAGE.pixelsPerToken)))
}

function jsonTokens(value: unknown): number {
  return textTokens(JSON.stringify(value ?? null))
}

function sum<T>(items: readonly T[], count: (item: T) => number): number {
  return items.reduce((total, item) => total + count(item), 0)
}

type CharacterKind = 'lower' | 'upper' | 'digit' | 'space' | 'mark' | 'other'

/**
 * A conservative estimate of the tokens in a text. No ratio of bytes to tokens fits both prose (over four) and digits
 * (one), so each character is weighted by how likely it is to start a token. The weights are fitted to the counts in
 * the tests.
 */
function textTokens(text: string): number {
  let tokens = 0
  let previous: CharacterKind = 'other'
  let letters = 0
  let consonants = 0
  for (let at = 0; at < text.length; at++) {
    const code = text.charCodeAt(at)
    const kind = kindOf(code)
    if (kind === 'lower' || kind === 'upper') {
      const continues = previous === 'upper' || (previous === 'lower' && kind === 'lower')
      if (!continues) letters = consonants = 0
      letters++
      consonants = isVowel(code) ? 0 : consonants + 1
      // A long word, a consonant cluster or mixed case is unlikely to be in a tokenizer's vocabulary.
      if (!continues) tokens += previous === 'lower' || previous === 'digit' ? 1.3 : 1
      else if (consonants > 2 || letters > 12) tokens += 0.8
      else if (kind === 'upper') tokens += 0.55
      else tokens += letters > 3 ? 0.33 : 0.05
    } else if (kind === 'space') {
      // One space joins the word after it, but stands alone before a digit.
      tokens += kindOf(text.charCodeAt(at + 1)) === 'digit' ? 1 : previous === 'space' ? 0.12 : 0.03
    } else if (kind === 'mark') {
      tokens += code === text.charCodeAt(at - 1) ? 0.5 : previous === 'mark' ? 0.72 : 1
    } else {
      tokens += kind === 'digit' ? 1 : otherTokens(code)
    }
    previous = kind
  }
  return Math.ceil(tokens)
}

function kindOf(code: number): CharacterKind {
  if (code >= 0x61 && code <= 0x7a) return 'lower'
  if (code >= 0x41 && code <= 0x5a) return 'upper'
  if (code >= 0x30 && code <= 0x39) return 'digit'
  if (code === 0x20) return 'space'
  return code > 0x20 && code < 0x7f ? 'mark' : 'other'
}

function isVowel(code: number): boolean {
  const lower = code | 0x20
  return lower === 0x61 || lower === 0x65 || lower === 0x69 || lower === 0x6f || lower === 0x75
}

/** A token for each byte in UTF-8, which no tokenizer exceeds, and less for scripts that all of them know well. */
function otherTokens(code: number): number {
  const cyrillic = code >= 0x400 && code <= 0x45f
  const chineseOrJapanese = (code >= 0x3000 && code <= 0x30ff) || (code >= 0x4e00 && code <= 0x9fff)
  const halfOfPair = code >= 0xd800 && code <= 0xdfff
  if (code < 0x80 || cyrillic) return 1
  return code < 0x800 || chineseOrJapanese || halfOfPair ? 2 : 3
}
