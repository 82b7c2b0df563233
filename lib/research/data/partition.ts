import { StepbookError } from '../../errors.js'
import { digestOf } from '../../formats/digest.js'
import { seededRandom, shuffled } from '../random.js'
import { groupsOf } from '../statistics.js'
import { textOf } from './cells.js'
import type { Row } from './types.js'

export const SETS = ['train', 'validation', 'test'] as const
export type SetName = (typeof SETS)[number]
export type Sets = Record<SetName, Row[]>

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
}

/** Rows whose features are also those of a row in another set. */
export interface Duplicates {
  count: number
  /** For the first few, the lines of the file that are alike. */
  lines: number[][]
}

/** Splits rows into the three sets. Each is shuffled, since the order of a file often leaks its labels. */
export function partition(rows: readonly Row[], plan: Plan, file: string): Sets {
  const { key, group, stratum } = plan
  const random = seededRandom(plan.seed)
  const sets: Sets = { train: [], validation: [], test: [] }
  if (key !== undefined) {
    for (const row of rows) sets[setNamedIn(row, key, file)].push(row)
  } else {
    for (const [index, members] of groupsOf(rows, ({ cells }) => stratum && textOf(cells[stratum])).entries()) {
      const units = groupsOf(members, ({ cells }, index) => (group === undefined ? index : textOf(cells[group])))
      assignToSets(shuffled(units, random), members.length, (0.5 + index * GOLDEN_RATIO) % 1, plan, sets)
    }
  }
  return {
    train: shuffled(sets.train, random),
    validation: shuffled(sets.validation, random),
    test: shuffled(sets.test, random),
  }
}

/** Finds the rows that are alike in these columns and lie in different sets. */
export function crossingDuplicates(sets: Sets, features: readonly string[]): Duplicates {
  const placed = SETS.flatMap((set) => sets[set].map((row) => ({ set, ...row })))
  const crossing = groupsOf(placed, ({ cells }) => digestOf(features.map((column) => cells[column])))
    .filter((alike) => new Set(alike.map(({ set }) => set)).size > 1)
    .map((alike) => alike.map(({ line }) => line).sort((a, b) => a - b))
  return { count: crossing.flat().length, lines: crossing.slice(0, 5).map((lines) => lines.slice(0, 5)) }
}

/**
 * Lays the units end to end, and assigns each to the set whose share contains a chosen point in it. The point differs
 * between strata, or all small strata would round the same way and be missing from a set.
 */
function assignToSets(
  units: readonly Row[][],
  total: number,
  point: number,
  { validation, test }: Plan,
  sets: Sets,
): void {
  let assigned = 0
  for (const unit of units) {
    const at = (assigned + unit.length * point) / total
    const set = at < test ? 'test' : at < test + validation ? 'validation' : 'train'
    for (const row of unit) sets[set].push(row)
    assigned += unit.length
  }
}

function setNamedIn({ line, cells }: Row, key: string, file: string): SetName {
  const value = textOf(cells[key])
  const set = SETS.find((name) => SPELLINGS[name].test(value))
  if (set) return set
  throw new StepbookError('bad_split', `${file}, line ${line}: "${key}" is "${value}". Use train, validation or test.`)
}
