import { changedLines, markedLines } from '../../formats/changed-lines.js'
import { isObject } from '../../formats/json.js'
import type { Recorded, StepEntry } from '../../run/index.js'
import type { Call, Diff } from '../api-types.js'
import type { Truncator } from './truncator.js'

/** A call to a tool, as the page shows it. `result` is its step's record, once it has one. */
export function callOf(name: string, input: unknown, truncator: Truncator, result?: Recorded<StepEntry>): Call {
  const diff = diffOf(name, input, truncator, result)
  // The diff says what these do, and reads better.
  const isInDiff = ([key]: [string, unknown]): boolean => ['path', 'old_text', 'new_text', 'content'].includes(key)
  const rest =
    diff && isObject(input) ? Object.fromEntries(Object.entries(input).filter((each) => !isInDiff(each))) : input
  return { name, input: truncator.value(() => rest) ?? { value: null }, diff }
}

/** What a call does to a file, if its input is that of a tool that edits or writes one. */
export function diffOf(
  name: string,
  input: unknown,
  truncator: Truncator,
  result?: Recorded<StepEntry>,
): Diff | undefined {
  if (!isObject(input) || ('content' in input && 'new_text' in input)) return undefined
  const { path, old_text: before, new_text: after = input.content } = input
  if (typeof path !== 'string' || typeof after !== 'string') return undefined
  if (typeof before === 'string') return { path, lines: truncator.lines(editedLines(before, after)) }
  if (before !== undefined) return undefined
  const { lines, note } = written(name, after, result)
  return { path, lines: truncator.lines(lines), note }
}

/** An edit is of a part of a file, so a missing newline is worth a remark only if the other side has one. */
function editedLines(before: string, after: string): string[] {
  const ending = before.endsWith('\n') || after.endsWith('\n') ? '' : '\n'
  const lines = changedLines(before && before + ending, after && after + ending, { context: Infinity })
  return lines.length > 0 ? lines : markedLines(' ', after)
}

/** Content is drawn as added only where the journal shows that nothing was lost. */
function written(name: string, content: string, result?: Recorded<StepEntry>): Omit<Diff, 'path'> {
  if (name === 'repo.append') return { lines: markedLines('+', content), note: 'at the end' }
  if (result?.created) return { lines: markedLines('+', content), note: 'a new file' }
  const lines = markedLines(' ', content)
  if (!Array.isArray(result?.diff)) return { lines, note: 'what this replaces, if anything, is not recorded' }
  return result.diff.length > 0 ? { lines: result.diff.map(String) } : { lines, note: 'unchanged' }
}
