import { jsonIn } from '../formats/json.js'
import type { Delta } from './model.js'

const TAGS = ['think', 'thought']

/** Parts the reasoning that some models write at the start of their text from the answer that follows it. */
export function splitThinking(content: string): { tag?: string; reasoning: string; text: string } {
  const start = content.trimStart()
  const opened = TAGS.find((name) => start.startsWith(`<${name}>`))
  if (!opened && !closesUnopened(start)) return { reasoning: '', text: content }
  const tag = opened ?? 'think'
  const [reasoning = '', ...rest] = start.slice(opened ? tag.length + 2 : 0).split(`</${tag}>`)
  return { tag, reasoning: reasoning.trim(), text: rest.join(`</${tag}>`).trimStart() }
}

/** A chat template may write the opening tag itself. An answer that only speaks of the tags must stay whole. */
function closesUnopened(content: string): boolean {
  const at = content.indexOf('</think>')
  if (at < 0) return false
  const before = content.slice(0, at)
  return !before.includes('<think>') && !/[`'"]$/.test(before) && jsonIn(content) === undefined
}

/** The same split for text that is still arriving. It holds back only what may turn out to be a tag. */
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
