// What the checks share. Each counts the mistakes of a simple rule, and those that the rule would make by chance. A
// feature that is merely strong makes too many to be doubted.
import { memoize } from '../../../memoize.js'
import { seededRandom, shuffled } from '../../random.js'
import { groupsOf } from '../../statistics.js'
import { isMissing, numberIn, textOf } from '../cells.js'
import type { Timeline } from '../time.js'
import type { Row } from '../types.js'

/** About how many rows a check looks at, so that its cost does not grow with the table. */
export const SAMPLE_SIZE = 2000
/** The share of chance's mistakes that a leak may make. The best feature of Fisher's irises makes about 0.1. */
export const MAX_MISTAKES = 0.04
/** How many mistakes chance must make, for a rule's success to be more than luck. */
export const MIN_EVIDENCE = 12
/** A real measurement can separate the classes of a small table, so it takes more to doubt one. */
export const MIN_EVIDENCE_AGAINST_MEASUREMENT = 70
/** A label with more values than this is also checked as a quantity. */
export const MAX_LEVELS = 20

/** A missing value is the empty string. */
export type Value = number | string
export type Column = (row: Row) => Value
/** Whether a feature leaks. */
export type Check = (feature: Column) => boolean

export interface SplitRows {
  /** What messages call the source. */
  name: string
  /** In the order of the source. */
  rows: readonly Row[]
  /** As in `Partition`. */
  parts: readonly Row[][]
  label: string
  features: readonly string[]
  group?: string
  files?: string
  timeline?: Timeline
}

/** The rows as the checks need them. */
export interface Data extends SplitRows {
  labelOf: Column
  /** In order of time if there is one, and otherwise as in the source. */
  ordered: readonly Row[]
  /** A sample of the positions in a list of all rows, in a random order. */
  positions: readonly number[]
  /** The index of each row's part. */
  partOf: ReadonlyMap<Row, number>
  /** The rows of each value of the label, in a random order. */
  classes: readonly Row[][]
}

/** Its random orders are fixed, so that the seed of a split does not decide what is doubted. */
export function dataOf(split: SplitRows): Data {
  const { rows, parts, label, timeline } = split
  const labelOf = memoize(columnOf(label))
  const positions = shuffled([...rows.keys()], seededRandom(0))
  return {
    ...split,
    labelOf,
    ordered: timeline ? rows.toSorted((a, b) => timeline.timeOf(a) - timeline.timeOf(b)) : rows,
    positions: positions.slice(0, SAMPLE_SIZE),
    partOf: new Map(parts.flatMap((members, part) => members.map((row) => [row, part]))),
    classes: groupsOf(
      positions.flatMap((index) => rows[index] ?? []),
      labelOf,
    ),
  }
}

export function columnOf(name: string): Column {
  return ({ cells }) => {
    const text = textOf(cells[name])
    const number = numberIn(text)
    if (number !== undefined && Number.isFinite(number)) return number
    return isMissing(text) ? '' : text
  }
}

/** Numbers come before text. */
export function compare(a: Value, b: Value): number {
  if (typeof a !== typeof b) return typeof a === 'number' ? -1 : 1
  return a < b ? -1 : a > b ? 1 : 0
}

export function neighboursIn<Item>(items: readonly Item[]): [Item, Item][] {
  return items.slice(1).map((item, index) => [items[index] as Item, item])
}

export function changesIn(pairs: readonly [Row, Row][], labelOf: Column): number {
  return pairs.filter(([a, b]) => labelOf(a) !== labelOf(b)).length
}

/** The chance that two random rows differ in their label. */
export function impurityOf(rows: readonly Row[], labelOf: Column): number {
  return groupsOf(rows, labelOf).reduce((rest, { length }) => rest - (length / rows.length) ** 2, 1)
}

/** Whether no more than this share of the items fail. It stops as soon as more have. */
export function mostly<Item>(items: readonly Item[], holds: (item: Item) => boolean, share: number): boolean {
  let allowed = share * items.length
  return items.every((item) => holds(item) || --allowed >= 0)
}
