// Decides which rows go in which set, and in what order.
import { digestOf } from '../../formats/digest.js'
import { seededRandom, shuffled } from '../random.js'
import { groupsOf } from '../statistics.js'
import { textOf } from './cells.js'
import { badSplit } from './errors.js'
import type { Timeline } from './time.js'
import type { Row } from './types.js'

const SETS = ['train', 'validation', 'test'] as const
export type SetName = (typeof SETS)[number]
type Sets = Record<SetName, Row[]>

const SPELLINGS: Record<SetName, RegExp> = {
  train: /^train(ing)?$/i,
  validation: /^(val|valid|validation|dev)$/i,
  test: /^test(ing)?$/i,
}

/** Its multiples spread evenly between whole numbers. */
const GOLDEN_RATIO = (1 + Math.sqrt(5)) / 2

interface Plan {
  seed: number
  validation: number
  test: number
  key?: string
  group?: string
  stratum?: string
  folds?: number
}

/** What one run of the scripts is given. */
export interface Fold {
  train: Row[]
  heldOut: Row[]
}

export interface Partition {
  /** One, unless the plan has `folds`. */
  validation: [Fold, ...Fold[]]
  test: Fold
  /** Disjoint: the rows that are only trained on, each validation set, and the test set. A gap's rows are in none. */
  parts: Row[][]
}

/** Rows whose features are also those of a row in another set. */
export interface Duplicates {
  count: number
  /** For the first few, the lines of the file that are alike. */
  lines: number[][]
}

/** Splits rows at random, or by their key. Each set is shuffled, since the order of a file often leaks its labels. */
export function partition(rows: readonly Row[], plan: Plan, file: string): Partition {
  const random = seededRandom(plan.seed)
  const sets = plan.key === undefined ? drawSets(rows, plan, random) : setsByKey(rows, plan.key, file)
  const train = shuffled(sets.train, random)
  const validation = shuffled(sets.validation, random)
  const test = shuffled(sets.test, random)
  if (plan.folds === undefined) {
    const parts = [train, validation, test]
    return { validation: [{ train, heldOut: validation }], test: { train, heldOut: test }, parts }
  }

  const others = shuffled([...train, ...validation], random)
  const foldOf = (members: Row[]): Fold => {
    const heldOut = new Set(members)
    return { train: others.filter((row) => !heldOut.has(row)), heldOut: shuffled(members, random) }
  }
  const [first = [], ...rest] = dealEvenly(others, equalShares(plan.folds, 1), plan, random)
  return {
    validation: [foldOf(first), ...rest.map(foldOf)],
    test: { train: others, heldOut: test },
    parts: [[], first, ...rest, test],
  }
}

/** Splits rows into consecutive periods, or by their key. Each held-out set is predicted from the rows before it. */
export function partitionInTime(rows: readonly Row[], plan: Plan, timeline: Timeline, file: string): Partition {
  const { timeOf, gap } = timeline
  const inOrder = (members: readonly Row[]): Row[] => members.toSorted((a, b) => timeOf(a) - timeOf(b))
  if (plan.key !== undefined) {
    const { train, validation, test } = setsByKey(inOrder(rows), plan.key, file)
    return {
      validation: [{ train, heldOut: validation }],
      test: { train: inOrder([...train, ...validation]), heldOut: test },
      parts: [train, validation, test],
    }
  }

  // Among equal times, the order of the file could only leak.
  const ordered = inOrder(shuffled(rows, seededRandom(plan.seed)))
  const { folds, validation: share, test: testShare } = plan
  const shares = folds === undefined ? [1 - share - testShare, share] : equalShares(folds + 1, 1 - testShare)
  const periods = cut(groupsOf(ordered, timeOf), [...shares, testShare], 0.5)
  const before = (members: Row[], [start]: Row[]): Row[] =>
    start ? members.filter((row) => timeOf(row) < timeOf(start) - gap) : members
  const foldOf = (heldOut: Row[]): Fold => ({ train: before(ordered, heldOut), heldOut })

  const test = periods.at(-1) ?? []
  const [first = [], ...rest] = periods.slice(1, -1).map((period) => before(period, test))
  return {
    validation: [foldOf(first), ...rest.map(foldOf)],
    test: foldOf(test),
    parts: [before(ordered, first), first, ...rest, test],
  }
}

/** Finds the rows that have the same identity and lie in different parts. */
export function crossingDuplicates(parts: readonly Row[][], identityOf: (row: Row) => unknown): Duplicates {
  const placed = parts.flatMap((rows, part) => rows.map((row) => ({ part, row })))
  const crossing = groupsOf(placed, ({ row }) => digestOf(identityOf(row)))
    .filter((alike) => new Set(alike.map(({ part }) => part)).size > 1)
    .map((alike) => alike.map(({ row }) => row.line).sort((a, b) => a - b))
  return { count: crossing.flat().length, lines: crossing.slice(0, 5).map((lines) => lines.slice(0, 5)) }
}

/** The set that a key, or a folder's name, stands for. */
export function setNamed(name: string): SetName | undefined {
  return SETS.find((set) => SPELLINGS[set].test(name))
}

function setsByKey(rows: readonly Row[], key: string, file: string): Sets {
  const sets: Sets = { train: [], validation: [], test: [] }
  for (const row of rows) {
    const value = textOf(row.cells[key])
    const set = setNamed(value)
    if (!set) throw badSplit(`${file}, line ${row.line}: "${key}" is "${value}". Use train, validation or test.`)
    sets[set].push(row)
  }
  return sets
}

function drawSets(rows: readonly Row[], plan: Plan, random: () => number): Sets {
  const { group, stratum } = plan
  const shares = [plan.test, plan.validation, 1 - plan.test - plan.validation]
  const drawn =
    group !== undefined && stratum !== undefined
      ? [dealEvenly(rows, shares, plan, random)]
      : groupsOf(rows, valueIn(stratum)).map((members, index) =>
          // The point differs between strata, or all small strata would round the same way and be missing from a set.
          cut(shuffled(unitsOf(members, group), random), shares, (0.5 + index * GOLDEN_RATIO) % 1),
        )
  const joined = (part: number): Row[] => drawn.flatMap((parts) => parts[part] ?? [])
  return { test: joined(0), validation: joined(1), train: joined(2) }
}

/** Lays the units end to end, and assigns each to the part whose share contains a chosen point in it. */
function cut(units: readonly Row[][], shares: readonly number[], point: number): Row[][] {
  const total = units.reduce((sum, { length }) => sum + length, 0)
  let end = 0
  const parts = shares.map((share) => ({ end: (end += share), rows: [] as Row[] }))
  let assigned = 0
  for (const unit of units) {
    const at = (assigned + unit.length * point) / total
    const part = parts.find(({ end }) => at < end) ?? parts.at(-1)
    for (const row of unit) part?.rows.push(row)
    assigned += unit.length
  }
  return parts.map(({ rows }) => rows)
}

/**
 * Gives each group to the part that is furthest behind its share, of all rows and of the group's strata. Large groups
 * tend to go first, so that small ones can even out what is left.
 */
function dealEvenly(rows: readonly Row[], shares: readonly number[], plan: Plan, random: () => number): Row[][] {
  const strata = groupsOf(rows, valueIn(plan.stratum))
  // A tally counts the rows dealt so far, in all and to each part. Its weight makes a rare stratum matter as much.
  const tallyOf = (weight: number): { weight: number; dealt: number; counts: number[] } => ({
    weight,
    dealt: 0,
    counts: shares.map(() => 0),
  })
  const overall = tallyOf(strata.length / rows.length)
  const tallies = new Map(
    strata.flatMap((members) => {
      const tally = tallyOf(1 / members.length)
      return members.map((row) => [row, tally] as const)
    }),
  )
  const units = unitsOf(rows, plan.group)
    .map((unit) => ({ unit, rank: unit.length * (1 + random()) }))
    .sort((a, b) => b.rank - a.rank)

  const parts = shares.map((): Row[] => [])
  for (const { unit } of units) {
    const touched = unit.flatMap((row) => [overall, tallies.get(row) ?? overall])
    for (const tally of touched) tally.dealt++
    const deficits = shares.map((share, part) =>
      touched.reduce((sum, { weight, dealt, counts }) => sum + weight * (share * dealt - (counts[part] ?? 0)), 0),
    )
    const part = deficits.indexOf(Math.max(...deficits))
    for (const { counts } of touched) counts[part] = (counts[part] ?? 0) + 1
    for (const row of unit) parts[part]?.push(row)
  }
  return parts
}

/** The rows that must stay together. */
function unitsOf(rows: readonly Row[], group: string | undefined): Row[][] {
  return group === undefined ? rows.map((row) => [row]) : groupsOf(rows, valueIn(group))
}

function valueIn(column: string | undefined): (row: Row) => string | undefined {
  return ({ cells }) => column && textOf(cells[column])
}

function equalShares(count: number, total: number): number[] {
  return Array.from({ length: count }, () => total / count)
}
