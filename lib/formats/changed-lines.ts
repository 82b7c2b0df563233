import { structuredPatch } from '../inlined/diff.js'

const NO_NEWLINE = '\\ No newline at the end'

interface Options {
  /** How many unchanged lines stand around each change. */
  context?: number
  /** How many lines of each text are given, if the two have too little in common to be compared. */
  maxUnrelated?: number
}

/**
 * The lines of a unified diff, with `…` between its hunks. Each other line begins with `+`, `-`, a space, or `\` for a
 * remark on the line before it.
 */
export function changedLines(before: string, after: string, { context = 3, maxUnrelated }: Options = {}): string[] {
  // Texts with little in common take quadratic time to compare, and are better read whole.
  const hunks = structuredPatch('', '', before, after, '', '', { context, maxEditLength: 1000 })?.hunks
  if (!hunks) return [markedLines('-', before), markedLines('+', after)].flatMap((side) => side.slice(0, maxUnrelated))
  return hunks
    .flatMap(({ lines }, index) => (index > 0 ? ['…', ...lines] : lines))
    .map((line) => (line.startsWith('\\') ? NO_NEWLINE : line))
}

/** Each line of a text, after this mark. */
export function markedLines(mark: string, text: string): string[] {
  return (text === '' ? [] : text.replace(/\n$/, '').split('\n')).map((line) => mark + line)
}
