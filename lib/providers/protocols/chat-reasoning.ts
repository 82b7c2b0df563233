import { z } from 'zod'
import { isObject, jsonIn } from '../../formats/json.js'
import type { Delta, Part } from '../model.js'
import { lenient, maybeText, type Json } from './json.js'

const Detail = z.looseObject({ type: maybeText, text: maybeText, summary: maybeText })
type Detail = z.infer<typeof Detail>

/** A piece of a message's content. Mistral's reasoning is a piece that holds pieces of text. */
const Piece = z.object({ type: maybeText, text: maybeText, thinking: lenient(z.array(z.object({ text: maybeText }))) })

/** The fields that different servers use for reasoning. */
export const ReasoningFields = z.object({
  content: z.union([z.string(), z.array(Piece)]).nullish(),
  reasoning_content: maybeText,
  reasoning: maybeText,
  reasoning_details: lenient(z.array(Detail)),
})
type ReasoningFields = z.infer<typeof ReasoningFields>

const PLAIN_FIELDS = ['reasoning_content', 'reasoning'] as const
/** Where each type of OpenRouter's details keeps its text. */
const TEXT_FIELD = new Map<unknown, 'text' | 'summary'>([
  ['reasoning.text', 'text'],
  ['reasoning.summary', 'summary'],
])

/** The reasoning in a stream's deltas, as parts that remember the field that each came in. */
export function readReasoning(deltas: ReasoningFields[]): Part[] {
  const details = mergeDetails(deltas.flatMap((delta) => delta.reasoning_details ?? [])).map(toPart)
  // If the details have readable text, a plain field only duplicates it.
  if (details.some((part) => part.text !== '')) return details
  for (const field of PLAIN_FIELDS) {
    const text = deltas.map((delta) => delta[field] ?? '').join('')
    if (text !== '') return [{ type: 'reasoning', text, native: { field } }, ...details]
  }
  const text = deltas.map(thinkingIn).join('')
  return text === '' ? details : [{ type: 'reasoning', text, native: { field: 'content' } }, ...details]
}

/** DeepSeek rejects a past call without its original `reasoning_content`, even an empty one. */
export function emptyReasoning(deltas: ReasoningFields[]): Part[] {
  const isPresent = deltas.some((delta) => delta.reasoning_content === '')
  return isPresent ? [{ type: 'reasoning', text: '', native: { field: 'reasoning_content' } }] : []
}

/** The reasoning that one delta adds. */
export function reasoningIn(delta: ReasoningFields): string {
  return delta.reasoning_content || delta.reasoning || thinkingIn(delta)
}

function thinkingIn({ content }: ReasoningFields): string {
  const pieces = Array.isArray(content) ? content.flatMap(({ thinking = [] }) => thinking) : []
  return pieces.map(({ text = '' }) => text).join('')
}

/** Encodes a past reply, putting its reasoning back where it came from: in a field, in the content, or in tags. */
export function writeReasoning(parts: Part[], text: string): Json {
  const fields: Json = {}
  const details: Json[] = []
  let prefix = ''
  for (const part of parts) {
    if (part.type !== 'reasoning') continue
    const { field, tag, detail } = part.native ?? {}
    const plainField = PLAIN_FIELDS.find((name) => name === field)
    if (plainField) fields[plainField] = part.text
    if (field === 'content') {
      const thinking = { type: 'thinking', thinking: [{ type: 'text', text: part.text }] }
      fields.content = text === '' ? [thinking] : [thinking, { type: 'text', text }]
    }
    if (typeof tag === 'string') prefix = `<${tag}>\n${part.text}\n</${tag}>\n\n`
    if (isObject(detail)) {
      const textField = TEXT_FIELD.get(detail.type)
      details.push(textField ? { ...detail, [textField]: part.text } : detail)
    }
  }
  return { content: prefix + text || null, ...fields, reasoning_details: details.length > 0 ? details : undefined }
}

/** A stream sends a detail's text in pieces, and its signature with the last of them. */
function mergeDetails(pieces: Detail[]): Detail[] {
  const details: Detail[] = []
  for (const piece of pieces) {
    const open = details.at(-1)
    const field = TEXT_FIELD.get(piece.type)
    if (open && field && open.type === piece.type && open.index === piece.index && !open.signature) {
      const given = Object.entries(piece).filter(([, value]) => value !== null && value !== undefined)
      Object.assign(open, Object.fromEntries(given), { [field]: (open[field] ?? '') + (piece[field] ?? '') })
    } else details.push({ ...piece })
  }
  return details
}

function toPart(detail: Detail): Extract<Part, { type: 'reasoning' }> {
  const field = TEXT_FIELD.get(detail.type)
  const rest = Object.entries(detail).filter(([key, value]) => key !== field && value !== undefined)
  return { type: 'reasoning', text: (field && detail[field]) ?? '', native: { detail: Object.fromEntries(rest) } }
}

const TAGS = ['think', 'thought']

/** Splits the reasoning that some models write at the start of their text from the answer that follows it. */
export function splitThinking(content: string): { tag?: string; reasoning: string; text: string } {
  const start = content.trimStart()
  const opened = TAGS.find((name) => start.startsWith(`<${name}>`))
  if (!opened && !closesUnopened(start)) return { reasoning: '', text: content }
  const tag = opened ?? 'think'
  const [reasoning = '', ...rest] = start.slice(opened ? tag.length + 2 : 0).split(`</${tag}>`)
  return { tag, reasoning: reasoning.trim(), text: rest.join(`</${tag}>`).trimStart() }
}

/** A chat template may write the opening tag itself. An answer that only mentions the tags must not be split. */
function closesUnopened(content: string): boolean {
  const at = content.indexOf('</think>')
  if (at < 0) return false
  const before = content.slice(0, at)
  return !before.includes('<think>') && !/[`'"]$/.test(before) && jsonIn(content) === undefined
}

/** Streaming version of `splitThinking`. It buffers only what may turn out to be a tag. */
export function thinkingSplitter(): (piece: string) => Delta[] {
  let held = ''
  let closing: string | undefined
  let answering = false
  return (piece) => {
    if (answering) return [{ type: 'text', text: piece }]
    held += piece
    if (closing === undefined) {
      const start = held.trimStart()
      const tag = TAGS.find((name) => start.startsWith(`<${name}>`))
      if (!tag) {
        answering = !TAGS.some((name) => `<${name}>`.startsWith(start))
        return answering ? [{ type: 'text', text: held }] : []
      }
      closing = `</${tag}>`
      held = start.slice(tag.length + 2)
    }
    const end = held.indexOf(closing)
    if (end >= 0) {
      answering = true
      return [
        { type: 'reasoning', text: held.slice(0, end) },
        { type: 'text', text: held.slice(end + closing.length).trimStart() },
      ]
    }
    const bracket = held.lastIndexOf('<')
    const certain = bracket >= 0 && closing.startsWith(held.slice(bracket)) ? bracket : held.length
    const text = held.slice(0, certain)
    held = held.slice(certain)
    return [{ type: 'reasoning', text }]
  }
}
