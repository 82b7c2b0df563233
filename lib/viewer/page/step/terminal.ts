/* eslint-disable no-control-regex -- Control characters are what this reads. */

/** A control sequence; a string such as a title or a link; any other escape. At the end of a log, each may be cut short. */
const ESCAPES = [
  /\x1b\[([0-?]*)[ -/]*([@-~]|$)/,
  /\x1b[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\|\x1b?$)/,
  /\x1b[ -/]*(?:[0-~]|$)/,
]
const TOKEN = new RegExp([...ESCAPES, /[^\x07\b\n\r\x1b]+|[^]/].map(({ source }) => source).join('|'), 'g')
const MAX_COLUMN = 500

/** A command's output as a terminal would leave it: with no escape sequences, and only the last state of a progress bar. */
export function asOnTerminal(output: string): string {
  const lines: string[] = []
  let [row, column] = [0, 0]
  for (const [token, parameter, command] of output.matchAll(TOKEN)) {
    const line = (lines[row] ??= '')
    const number = Number(parameter) || 1
    if (token === '\n') [row, column] = [row + 1, 0]
    else if (token === '\r') column = 0
    else if (token === '\b') column = Math.max(0, column - 1)
    else if (command === 'A') row = Math.max(0, row - number)
    else if (command === 'B') row = Math.min(lines.length, row + number)
    else if (command === 'G') column = Math.min(number - 1, MAX_COLUMN)
    else if (command === 'J' && !Number(parameter)) lines.splice(row, Infinity, line.slice(0, column))
    else if (command === 'K') lines[row] = parameter === '2' ? '' : parameter === '1' ? line : line.slice(0, column)
    else if (token === '\x1b' || !/^[\x07\x1b]/.test(token)) {
      const before = column < line.length ? line.slice(0, column) : line.padEnd(column)
      column += token.length
      lines[row] = before + token + (column < line.length ? line.slice(column) : '')
    }
  }
  return lines.join('\n')
}
