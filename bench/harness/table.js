import { format } from 'prettier'

const COLUMNS = ['Measure', 'Result', 'Range', 'Runs', 'Target', 'Verdict']
const figure = new Intl.NumberFormat('en', { maximumSignificantDigits: 3 }).format

export function atLeast(bound) {
  return { text: `at least ${bound}`, isMet: (value) => value >= bound }
}

export function atMost(bound) {
  return { text: `at most ${bound}`, isMet: (value) => value <= bound }
}

export function under(bound) {
  return { text: `under ${bound}`, isMet: (value) => value < bound }
}

/** A row for repeats of one measurement. */
export function measured(label, { median, values }, target) {
  const range = values.length > 1 ? `${figure(values[0])} to ${figure(values.at(-1))}` : ''
  return { ...single(label, median, target), Range: range, Runs: values.length }
}

/** A row for a count, or for a figure that is worked out from other rows. */
export function single(label, value, target) {
  const judgement = target && { Target: target.text, Verdict: target.isMet(value) ? 'met' : '**missed**' }
  return { Measure: label, Result: figure(value), ...judgement }
}

export function skipped(label, reason) {
  return { Measure: label, Verdict: `skipped: ${reason}` }
}

/** Rows as Markdown, without the columns that none of them fills. */
export function renderTable(rows) {
  const columns = COLUMNS.filter((column) => rows.some((row) => row[column]))
  const rule = columns.map((column) => (['Result', 'Range', 'Runs'].includes(column) ? '--:' : '---'))
  const lines = [columns, rule, ...rows.map((row) => columns.map((column) => row[column] ?? ''))]
  return format(lines.map((cells) => `| ${cells.join(' | ')} |\n`).join(''), { parser: 'markdown' })
}
