import { count, plural } from '../../formats/numbers.js'
import { clip, listOf } from '../../formats/phrases.js'
import { toPlainJson } from '../../formats/plain-json.js'
import type { SweepComparison, Unpaired } from '../../sweep/index.js'
import { paint, type Line } from '../screen.js'
import { table, type Cell } from '../table.js'
import { tally } from './lines.js'

const MAX_ROWS = 20
/** With fewer changed cases than this, a bootstrap interval is often too narrow. */
const FEW_CHANGES = 10

const PROBLEMS: Record<string, string> = { no_value: 'no value', not_a_number: 'not a number' }

const figure = new Intl.NumberFormat('en', {
  maximumSignificantDigits: 4,
  maximumFractionDigits: 0,
  roundingPriority: 'morePrecision',
})

/** How two sweeps differ: the means, the cases that changed, and those that could not be compared. */
export function sweepDiffLines(comparison: SweepComparison): Line[] {
  const { sweeps, path, mean, interval, ignored_fields: ignored } = comparison
  const range = interval ? interval.map(signed).join(' to ') : 'none'
  const means = [path, figure.format(mean.a), figure.format(mean.b), signed(mean.difference), range]
  return [
    ...table(['MEAN OF', ...sweeps, 'DIFFERENCE', '95% INTERVAL'], [means]),
    '',
    ...verdictLines(comparison),
    ...(ignored.length > 0 ? [`The inputs are paired without ${listOf(ignored)}, in which the sweeps differ.`] : []),
    ...changedLines(comparison),
    ...leftOutLines(comparison),
  ]
}

function verdictLines({ sweeps, pairs, mean, interval, changed }: SweepComparison): Line[] {
  const up = changed.filter(({ difference }) => difference > 0).length
  const counts = `${count(up)} went up, ${count(changed.length - up)} went down and ${count(pairs - changed.length)} stayed the same`
  const summary = `Of ${plural(pairs, 'paired case')}, ${counts}.`
  if (changed.length === 0) return [summary]
  if (!interval) return [summary, 'One input is too few for an interval.']
  if (interval[0] <= 0 && interval[1] >= 0)
    return [summary, 'The interval includes 0, so the difference may be chance.']
  const verdict = `${sweeps[1]} is ${mean.difference > 0 ? 'higher' : 'lower'}, and the interval excludes 0`
  return [
    summary,
    changed.length < FEW_CHANGES ? `${verdict}, but too few cases changed to rely on that.` : `${verdict}.`,
  ]
}

function changedLines({ sweeps, changed }: SweepComparison): Line[] {
  const rows = changed.map(({ input, a, b, difference }) => [
    inputCell(input),
    sideCell(a),
    sideCell(b),
    signed(difference),
    b.run,
  ])
  return section(['CHANGED', ...sweeps, 'DIFFERENCE', 'RUN'], rows)
}

function leftOutLines({ sweeps, left_out: leftOut }: SweepComparison): Line[] {
  if (leftOut.length === 0) return []
  const causes = (['a', 'b'] as const).flatMap((side, at) => {
    const problems = leftOut.flatMap((row) => problemOf(row[side]) ?? [])
    return problems.length > 0 ? [`In ${sweeps[at]}: ${tally(problems)}.`] : []
  })
  // A case that went wrong says more than one that was never run.
  const isMissing = ({ a, b }: Unpaired): number => Number(!a || !b)
  const rows = leftOut
    .toSorted((x, y) => isMissing(x) - isMissing(y))
    .map(({ input, a, b }) => {
      const atFault = [a, b].find((side) => side && 'problem' in side) ?? a ?? b
      return [inputCell(input), sideCell(a), sideCell(b), atFault?.run ?? '']
    })
  const headline = `${count(leftOut.length)} ${leftOut.length === 1 ? 'case is' : 'cases are'} left out of the means.`
  return ['', paint('yellow', [headline, ...causes].join(' ')), ...section(['LEFT OUT', ...sweeps, 'RUN'], rows)]
}

function section(heading: string[], rows: Cell[][]): Line[] {
  if (rows.length === 0) return []
  const more = rows.length - MAX_ROWS
  const rest = more > 0 ? [paint('dim', `and ${count(more)} more, which --json lists`)] : []
  return ['', ...table(heading, rows.slice(0, MAX_ROWS)), ...rest]
}

function problemOf(side: Unpaired['a']): string | undefined {
  if (!side) return 'not run'
  return 'problem' in side ? (PROBLEMS[side.problem] ?? side.problem) : undefined
}

function sideCell(side: Unpaired['a']): string {
  if (side && 'value' in side) return typeof side.value === 'number' ? figure.format(side.value) : String(side.value)
  return clip([problemOf(side), side?.reason].filter(Boolean).join(': '), 40)
}

function inputCell(input: unknown): string {
  return clip(toPlainJson(input), 40)
}

function signed(value: number): string {
  return (value > 0 ? '+' : '') + figure.format(value)
}
