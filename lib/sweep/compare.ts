import { addSpend, NO_SPEND } from '../envelope.js'
import { Refusal } from '../errors.js'
import { clip, suggest } from '../formats/phrases.js'
import { toPlainJson } from '../formats/plain-json.js'
import { compareSpend, type Comparison } from '../inspect/index.js'
import { bootstrap, mean } from '../research/index.js'
import type { RunSpend, RunStore } from '../run/index.js'
import { casesOf, type Case } from './cases.js'
import { isScore, parsePath, pathsToScores, valueAt } from './output-path.js'
import { isInBoth, matchCases, type Match } from './pairing.js'

/** What `diff --path --json` prints. Each difference is `b` minus `a`. */
export interface SweepComparison {
  sweeps: [string, string]
  path: string
  /** How many runs each sweep has. */
  cases: { a: number; b: number }
  /** How many cases have a value in both. The means are over these alone. */
  pairs: number
  /** The fields of the inputs that were left out of the pairing, since each sweep has its own value for them. */
  ignored_fields: string[]
  mean: { a: number; b: number; difference: number }
  /** The 95% interval of the difference. One input cannot have one. */
  interval: [number, number] | null
  /** The largest change first. */
  changed: Pair[]
  left_out: Unpaired[]
  /** Over all of each sweep's runs, paired or not. */
  spend: Comparison['spend']
}

export interface Pair {
  input: unknown
  a: Scored
  b: Scored
  difference: number
}

/** A side is null if its sweep has no run for the input. */
export interface Unpaired {
  input: unknown
  a: Scored | Unscored | null
  b: Scored | Unscored | null
}

interface Scored {
  run: string
  value: number | boolean
}

interface Unscored {
  run: string
  /** The status of a run that has not completed, or else what is wrong at the path. */
  problem: Exclude<Case['status'], 'completed'> | 'no_value' | 'not_a_number'
  reason?: string
}

/** Pairs the cases of two sweeps by their input, and compares the value at a path in their outputs. */
export async function compareSweeps(store: RunStore, sweeps: [string, string], path: string): Promise<SweepComparison> {
  const keys = parsePath(path)
  const [a, b] = [await casesOf(store, sweeps[0]), await casesOf(store, sweeps[1])]
  const { matches, ignored } = matchCases(a, b)
  if (!matches.some(isInBoth)) throw nothingInCommon(sweeps, a, b)

  const rows = matches.map((match) => rowsOf(match, keys))
  // The repeats of one input are not independent, so they are resampled together.
  const clusters = rows.map((repeats) => repeats.filter(isPair)).filter(({ length }) => length > 0)
  const pairs = clusters.flat()
  if (pairs.length === 0) throw nothingToCompare(sweeps, path, a, b)

  const meanDifference = (sample: Pair[]): number => mean(sample.map(({ difference }) => difference))
  const meanOf = (side: 'a' | 'b'): number => mean(pairs.map((pair) => Number(pair[side].value)))
  return {
    sweeps,
    path,
    cases: { a: a.length, b: b.length },
    pairs: pairs.length,
    ignored_fields: ignored,
    mean: { a: meanOf('a'), b: meanOf('b'), difference: meanDifference(pairs) },
    interval: clusters.length > 1 ? await bootstrap(clusters, meanDifference) : null,
    changed: pairs
      .filter(({ difference }) => difference !== 0)
      .sort((x, y) => Math.abs(y.difference) - Math.abs(x.difference) || x.difference - y.difference),
    left_out: rows.flat().filter((row) => !isPair(row)),
    spend: compareSpend(totalOf(a), totalOf(b)),
  }
}

function rowsOf(match: Match, keys: string[]): (Pair | Unpaired)[] {
  return Array.from({ length: Math.max(match.a.length, match.b.length) }, (_, repeat) => {
    const [first, second] = [match.a[repeat], match.b[repeat]]
    const [a, b] = [first ? scoreOf(first, keys) : null, second ? scoreOf(second, keys) : null]
    const row = { input: first?.input ?? second?.input ?? null, a, b }
    return a && b && 'value' in a && 'value' in b ? { ...row, difference: Number(b.value) - Number(a.value) } : row
  })
}

function isPair(row: Pair | Unpaired): row is Pair {
  return 'difference' in row
}

function scoreOf({ run, status, reason, output }: Case, keys: string[]): Scored | Unscored {
  if (status !== 'completed') return { run, problem: status, reason }
  const value = valueAt(output, keys)
  if (isScore(value)) return { run, value }
  if (value === undefined || value === null) return { run, problem: 'no_value' }
  return { run, problem: 'not_a_number', reason: clip(toPlainJson(value), 200) }
}

function totalOf(cases: Case[]): RunSpend {
  const spends = cases.flatMap(({ spend }) => spend ?? [])
  const seconds = spends.reduce((total, each) => total + each.seconds, 0)
  return { ...spends.reduce(addSpend, NO_SPEND), seconds: Math.round(seconds * 1000) / 1000 }
}

function nothingInCommon([first, second]: [string, string], [a]: Case[], [b]: Case[]): Refusal {
  const [x, y] = [a, b].map((each) => clip(toPlainJson(each?.input), 100))
  return new Refusal(
    'no_pairs',
    `sweeps ${first} and ${second} have no input in common, so there is nothing to pair. ${first} has ${x}, for one, ` +
      `and ${second} has ${y}.`,
  )
}

function nothingToCompare(sweeps: [string, string], path: string, ...sides: Case[][]): Refusal {
  for (const [at, cases] of sides.entries()) {
    const outputs = cases.filter(({ status }) => status === 'completed').map(({ output }) => output)
    if (outputs.length === 0) return new Refusal('no_pairs', `no run of sweep ${sweeps[at]} has completed.`)
    if (outputs.some((output) => isScore(valueAt(output, parsePath(path))))) continue
    const hint = suggest(path, [...new Set(outputs.flatMap((output) => pathsToScores(output)))])
    return new Refusal('no_pairs', `no output of sweep ${sweeps[at]} has a number or a boolean at "${path}".${hint}`)
  }
  return new Refusal('no_pairs', `no input has a number or a boolean at "${path}" in both sweeps.`)
}
