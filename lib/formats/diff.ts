import { changedLines } from './changed-lines.js'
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
  const lines = changedLines(toYaml(before.value), toYaml(after.value), { maxUnrelated: MAX_LINES / 2 })
  const more = lines.length > MAX_LINES ? [`… and ${lines.length - MAX_LINES} more lines`] : []
  const shown = lines.slice(0, MAX_LINES).map((line) => clip(line, MAX_LINE_LENGTH))
  return [`--- ${before.label}`, `+++ ${after.label}`, ...shown, ...more].join('\n')
}
