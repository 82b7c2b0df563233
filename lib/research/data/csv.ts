import { messageOf, StepbookError } from '../../errors.js'
import { listOf } from '../../formats/phrases.js'
import { isMissing } from './cells.js'
import type { Table } from './types.js'

const DELIMITERS = [',', ';', '\t', '|']
const SAMPLED_LINES = 20
/** Excel's way of naming the delimiter, on a first line of its own. */
const DELIMITER_HINT = /^"?sep=(.)"?(?=\n)/i
const TOTAL = /^(grand )?totals?:?$/i
const TITLE_ADVICE = 'The first line must name the columns, so remove any title or note above it.'

interface Line {
  line: number
  fields: string[]
}

export function badTable(message: string): StepbookError {
  return new StepbookError('bad_table', message)
}

/** Parses text with any usual delimiter, or throws `bad_table`. `name` is what its errors call the file. */
export async function parseCsv(text: string, name: string): Promise<Table> {
  const delimiter = DELIMITER_HINT.exec(text)?.[1] ?? (await delimiterOf(text))
  const [header, ...body] = await linesOf(text.replace(DELIMITER_HINT, ''), delimiter).catch((error: unknown) => {
    throw badTable(`${name}: ${messageOf(error)}. Put such a value in double quotes, and double any quote within it.`)
  })
  if (!header) throw badTable(`${name} is empty.`)

  const problem = tableProblem(header, body)
  if (problem) throw badTable(`${name}, ${problem}`)
  const named = [...header.fields.entries()].filter(([, column]) => column !== '')
  const rows = body.map(({ line, fields }) => ({
    line,
    cells: Object.fromEntries(named.map(([index, column]) => [column, fields[index]])),
  }))
  return { format: 'csv', columns: named.map(([, column]) => column), rows }
}

/** Joins fields with commas, quoting those that need it. */
export function csvLine(fields: readonly string[]): string {
  return fields.map((field) => (/[",\n\r]/.test(field) ? `"${field.replaceAll('"', '""')}"` : field)).join(',')
}

async function linesOf(text: string, delimiter: string, maxLines?: number): Promise<Line[]> {
  const { parse } = await import('../../inlined/csv-parse.js')
  const lines: Line[] = []
  parse(text, {
    delimiter,
    to: maxLines,
    trim: true,
    relax_column_count: true,
    skip_records_with_empty_values: true,
    on_record(fields, { lines: line }) {
      lines.push({ line, fields: fields.map((field) => field.trim()) })
      return fields
    },
  })
  return lines
}

/** The delimiter that splits the header into the most columns, preferring one under which the first rows match it. */
async function delimiterOf(text: string): Promise<string> {
  const trials = await Promise.all(
    DELIMITERS.map(async (delimiter) => {
      // The wrong delimiter makes quotes look misplaced. With the right one, the full parse reports the error.
      const sample = await linesOf(text, delimiter, SAMPLED_LINES)
        .catch(() => linesOf(text, delimiter, 1))
        .catch(() => [])
      const width = sample[0]?.fields.length ?? 0
      return { delimiter, width, isEven: width > 1 && sample.every(({ fields }) => fields.length === width) }
    }),
  )
  return trials.sort((a, b) => Number(b.isEven) - Number(a.isEven) || b.width - a.width)[0]?.delimiter ?? ','
}

/** Why these lines are not a table, if they are not. Spreadsheets add columns with no name and no values, which are fine. */
function tableProblem({ line: top, fields: columns }: Line, body: readonly Line[]): string | undefined {
  const duplicate = columns.find((column, index) => column !== '' && columns.indexOf(column) !== index)
  if (duplicate) return `line ${top}: two columns are named "${duplicate}". Rename one. ${TITLE_ADVICE}`

  const width = columns.findLastIndex((column) => column !== '') + 1
  for (const { line, fields } of body) {
    const unnamed = fields.findIndex((field, index) => field !== '' && !columns[index])
    if (unnamed !== -1) {
      const advice = width === 1 ? TITLE_ADVICE : 'Name the column, or quote the value that holds the delimiter.'
      const index = unnamed === 0 ? ' If it is an index from pandas or R, save the table without it.' : ''
      return `line ${line}: column ${unnamed + 1} has a value, but no name on line ${top}. ${advice}${index}`
    }
    if (fields.length < width) {
      return `line ${line}: it has no value for ${listOf(columns.slice(fields.length, width))}. Complete or remove it.`
    }
    if (columns.every((column, index) => column === fields[index])) {
      return `line ${line}: it repeats the header, as when files are joined. Remove it.`
    }
  }
  if (body[0] && hasUnitsRow(body)) return `line ${body[0].line}: it holds units or notes, not data. Remove it.`
  const last = body.at(-1)
  return last && TOTAL.test(last.fields[0] ?? '')
    ? `line ${last.line}: it holds totals, not data. Remove it.`
    : undefined
}

/** Whether the first of these lines has words, and no number, in the columns where all the others have numbers. */
function hasUnitsRow([first, ...rest]: readonly Line[]): boolean {
  const isNumber = (field = ''): boolean => field !== '' && Number.isFinite(Number(field))
  const above = first?.fields.filter((_field, index) => rest.every(({ fields }) => isNumber(fields[index]))) ?? []
  const words = above.filter((field) => !isMissing(field))
  return rest.length >= 3 && words.length >= 2 && !words.some((word) => /^[-+]?[\d.,]/.test(word))
}
