import { structuredPatch } from '../inlined/diff.js'
import { clip } from './phrases.js'
import { toYaml } from './yaml.js'

const MAX_LINES = 200
const MAX_LINE_LENGTH = 2000

interface Side {
  label: string
  value: unknown
}

/** Two values as a unified diff, truncated to a readable length. */
export function diffOf(before: Side, after: Side): string {
  const [a, b] = [toYaml(before.value), toYaml(after.value)]
  const marked = (mark: string, text: string): string[] => text.split('\n', MAX_LINES / 2).map((line) => mark + line)
  // Texts with little in common take quadratic time to compare, and are better read whole.
  const hunks = structuredPatch('', '', a, b, '', '', { context: 3, maxEditLength: 1000 })?.hunks
  const lines = hunks?.flatMap((hunk, index) => (index > 0 ? ['…', ...hunk.lines] : hunk.lines)) ?? [
    ...marked('-', a),
    ...marked('+', b),
  ]
  const more = lines.length > MAX_LINES ? [`… and ${lines.length - MAX_LINES} more lines`] : []
  const shown = lines.slice(0, MAX_LINES).map((line) => clip(line, MAX_LINE_LENGTH))
  return [`--- ${before.label}`, `+++ ${after.label}`, ...shown, ...more].join('\n')
}
