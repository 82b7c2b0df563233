import { z } from 'zod'
import { maskText, secretsOf } from '../formats/secrets.js'

/** The most that a tool gives at once, leaving room for a notice under 20,000 characters. */
export const PAGE_CHARACTERS = 19_000

/** A whole number from 1. `z.int()` would put its upper bound in the schema, for every round to pay for. */
export const ordinal = z.number().min(1).refine(Number.isInteger, 'it must be a whole number')

/** Which lines a call asks for. */
export interface Paging {
  /** The number of the first line, from 1. */
  offset?: number
  limit?: number
}

/** A page of lines, with a notice that says how to get the next. */
export function pageOf(lines: readonly string[], { offset = 1, limit = Infinity }: Paging): string {
  if (offset > lines.length) return `[There are only ${lines.length} lines.]`
  const secrets = secretsOf()
  const shown: string[] = []
  let room = PAGE_CHARACTERS
  for (const unmasked of lines.slice(offset - 1, offset - 1 + limit)) {
    // A secret that is cut in two would no longer be recognised.
    const line = maskText(unmasked, secrets)
    if (line.length >= room && shown.length > 0) break
    shown.push(line.length < room ? line : cutLine(line))
    room -= line.length + 1
  }
  const last = offset + shown.length - 1
  const notice = `[Lines ${offset} to ${last} of ${lines.length}. For more, call again with offset ${last + 1}.]`
  return (last < lines.length ? [...shown, notice] : shown).join('\n')
}

/** The lines of a text, whatever their endings. */
export function linesOf(text: string): string[] {
  return text === '' ? [] : text.replace(/\r?\n$/, '').split(/\r?\n/)
}

function cutLine(line: string): string {
  const notice = `[This line is cut, of ${line.length} characters. A search shows the text around a match in it.]`
  return `${line.slice(0, PAGE_CHARACTERS).toWellFormed()}\n${notice}`
}
