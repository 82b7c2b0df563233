import { escapeControls } from '../formats/phrases.js'
import { paint, type Colour, type Line } from './screen.js'

export type Cell = string | { colour: Colour; text: string }

/** Rows in aligned columns, under a heading. */
export function table(heading: string[], rows: Cell[][]): Line[] {
  const all = [heading.map((text): Cell => paint('dim', text)), ...rows]
  const textOf = (cell: Cell = ''): string =>
    escapeControls(typeof cell === 'string' ? cell : cell.text).replace(/[\n\t]/g, ' ')
  const widths = heading.map((_, column) => all.reduce((max, row) => Math.max(max, textOf(row[column]).length), 0))
  return all.map((row) =>
    row.map((cell, column) => {
      const text = column === row.length - 1 ? textOf(cell) : textOf(cell).padEnd((widths[column] ?? 0) + 2)
      return typeof cell === 'string' ? text : paint(cell.colour, text)
    }),
  )
}

/** The same as a Markdown table, in which no text can break out of its cell. */
export function markdownTable(heading: string[], rows: string[][]): string[] {
  const escape = (text: string): string =>
    text.replace(/\s+/g, ' ').replace(/[\\|`*[\]<>&@]/g, (mark) => `&#${mark.charCodeAt(0)};`)
  return [heading, heading.map(() => '---'), ...rows.map((row) => row.map(escape))].map(
    (row) => `| ${row.join(' | ')} |`,
  )
}
