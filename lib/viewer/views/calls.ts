import { isObject } from '../../formats/json.js'
import { diffLines } from '../../inlined/diff.js'
import type { Call, Diff } from '../api-types.js'
import type { Truncator } from './truncator.js'

/** A call to a tool, as the page shows it. */
export function callOf(name: string, input: unknown, truncator: Truncator): Call {
  const diff = diffOf(input, truncator)
  // The diff says what these do, and reads better.
  const isInDiff = ([key]: [string, unknown]): boolean => ['path', 'old_text', 'new_text', 'content'].includes(key)
  const rest =
    diff && isObject(input) ? Object.fromEntries(Object.entries(input).filter((each) => !isInDiff(each))) : input
  return { name, input: truncator.value(() => rest) ?? { value: null }, diff }
}

/** What a call does to a file, if its input is that of a tool that edits or writes one. */
export function diffOf(input: unknown, truncator: Truncator): Diff | undefined {
  if (!isObject(input) || ('content' in input && 'new_text' in input)) return undefined
  const { path, old_text: before = '', new_text: after = input.content } = input
  if (typeof path !== 'string' || typeof before !== 'string' || typeof after !== 'string') return undefined

  const marked = (mark: string, text: string): string[] =>
    (text === '' ? [] : text.replace(/\n$/, '').split('\n')).map((line) => mark + line)
  // Texts with little in common take quadratic time to compare, and are better read whole.
  const changes = diffLines(before, after, { maxEditLength: 1000, ignoreNewlineAtEof: true })
  const lines = changes?.flatMap(({ added, removed, value }) => marked(added ? '+' : removed ? '-' : ' ', value))
  return { path, lines: truncator.lines(lines ?? [...marked('-', before), ...marked('+', after)]) }
}
