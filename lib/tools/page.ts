import { z } from 'zod'
import { maskText, secretsOf } from '../formats/secrets.js'

/** The most text that a tool returns at once. With a notice added, it stays under 20,000 characters. */
export const PAGE_CHARACTERS = 19_000

/** An integer from 1. `z.int()` would add its upper bound to the schema, which costs tokens in every round. */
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
  let remaining = PAGE_CHARACTERS
  for (const unmasked of lines.slice(offset - 1, offset - 1 + limit)) {
    // Mask first: a truncated secret would no longer be recognized.
    const line = maskText(unmasked, secrets)
    if (line.length >= remaining && shown.length > 0) break
    shown.push(line.length < remaining ? line : truncateLine(line))
    remaining -= line.length + 1
  }
  const last = offset + shown.length - 1
  const notice = `[Lines ${offset} to ${last} of ${lines.length}. For more, call again with offset ${last + 1}.]`
  return (last < lines.length ? [...shown, notice] : shown).join('\n')
}

/** Adds a notice to a program's output if decoding it as UTF-8 left replacement characters. */
export function withEncodingNotice(output: string): string {
  return output.includes('\uFFFD') ? `${output}\n[Each \uFFFD may stand for bytes that are not UTF-8.]` : output
}

/** The lines of a text, whatever their endings. */
export function linesOf(text: string): string[] {
  return text === '' ? [] : text.replace(/\r?\n$/, '').split(/\r?\n/)
}

function truncateLine(line: string): string {
  const notice = `[This line is cut, of ${line.length} characters. A search shows the text around a match in it.]`
  return `${line.slice(0, PAGE_CHARACTERS).toWellFormed()}\n${notice}`
}
