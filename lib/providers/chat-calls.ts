import { z } from 'zod'
import { isObject, jsonIn } from '../formats/json.js'
import { argumentText, inputFrom, lenient, maybeNumber, maybeText, type Json } from './json.js'
import type { ToolCall } from './model.js'

/** A fragment of a call in a Chat Completions stream. No field of it can be relied on to be there. */
export const Fragment = z.object({
  index: maybeNumber,
  id: maybeText,
  function: lenient(z.object({ name: maybeText, arguments: z.unknown().optional() })),
  extra_content: lenient(z.looseObject({})),
})
type Fragment = z.infer<typeof Fragment>

interface Call {
  index: number | undefined
  id: string
  name: string
  text: string
  extra?: Json
}

/** Puts calls together from their fragments. */
export function assembleCalls(fragments: Fragment[]): ToolCall[] {
  const calls: Call[] = []
  for (const { index, id = '', function: fn, extra_content: extra } of fragments) {
    const next: Call = { index, id, name: fn?.name ?? '', text: argumentText(fn?.arguments), extra }
    const candidates = index === undefined ? calls : calls.filter((call) => call.index === index)
    const open = candidates.findLast((call) => id !== '' && call.id === id) ?? candidates.at(-1)
    if (!open || startsAnother(open, next)) {
      calls.push(next)
      continue
    }
    open.id ||= id
    open.name ||= next.name
    open.text += next.text
    open.extra ??= extra
  }
  return calls
    .filter(({ id, name, text }) => id || name || text)
    .map(({ id, name, text, extra }) => ({
      type: 'call',
      id,
      name,
      ...inputFrom(text),
      ...(extra && { native: { extra_content: extra } }),
    }))
}

/** Some servers give every call the same index, or none, and some repeat the id and the name in each fragment. */
function startsAnother(open: Call, next: Call): boolean {
  const differs = (field: 'id' | 'name'): boolean =>
    open[field] !== '' && next[field] !== '' && open[field] !== next[field]
  if (differs('id') || differs('name')) return true
  return next.name !== '' && next.text.trim() !== '' && open.text.trimEnd().endsWith('}') && isObject(jsonIn(open.text))
}
