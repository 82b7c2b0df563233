import { structuredPatch } from '../inlined/diff.js'
import { clip } from './phrases.js'
import { readable } from './readable.js'

const MOST_LINES = 200
const LONGEST_LINE = 2000

interface Side {
  label: string
  value: unknown
}

/** Two values as a unified diff, cut to what a person will read. */
export function diffOf(before: Side, after: Side): string {
  const [a, b] = [readable(before.value), readable(after.value)]
  const marked = (mark: string, text: string): string[] => text.split('\n', MOST_LINES / 2).map((line) => mark + line)
  // Texts with little in common take quadratic time to compare, and are better read whole.
  const hunks = structuredPatch('', '', a, b, '', '', { context: 3, maxEditLength: 1000 })?.hunks
  const lines = hunks?.flatMap((hunk, index) => (index > 0 ? ['…', ...hunk.lines] : hunk.lines)) ?? [
    ...marked('-', a),
    ...marked('+', b),
  ]
  const more = lines.length > MOST_LINES ? [`… and ${lines.length - MOST_LINES} more lines`] : []
  const shown = lines.slice(0, MOST_LINES).map((line) => clip(line, LONGEST_LINE))
  return [`--- ${before.label}`, `+++ ${after.label}`, ...shown, ...more].join('\n')
}
