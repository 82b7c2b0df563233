// Checks for a label that is a class.
import { memoize } from '../../../memoize.js'
import { seededRandom, shuffled } from '../../random.js'
import { groupsOf } from '../../statistics.js'
import { textOf } from '../cells.js'
import type { Row } from '../types.js'
import {
  changesIn,
  columnOf,
  compare,
  impurityOf,
  MAX_LEVELS,
  MAX_MISTAKES,
  MIN_EVIDENCE,
  MIN_EVIDENCE_AGAINST_MEASUREMENT,
  mostly,
  neighboursIn,
  SAMPLE_SIZE,
  type Check,
  type Data,
  type Value,
} from './evidence.js'

/** As many rows of each class, so that a rare one counts. It is empty if most labels do not recur. */
export function sampleOfClasses({ rows, classes }: Data): Row[] {
  if (classes.length > rows.length / 3) return []
  const each = Math.max(5, Math.ceil(SAMPLE_SIZE / classes.length))
  const chosen = classes.slice(0, SAMPLE_SIZE).flatMap((members) => members.slice(0, each))
  return shuffled(chosen, seededRandom(1))
}

/** Sorted by the feature, each row has the class of the row before it, except where a class begins. */
export function separatesClasses({ labelOf, group, timeline }: Data, sample: readonly Row[]): Check {
  const classCount = new Set(sample.map(labelOf)).size
  const chanceOfChange = impurityOf(sample, labelOf)
  // A label that lasts for a while follows any feature that drifts, but only within a period, so that is no leak.
  const inTime = timeline && sample.toSorted((a, b) => timeline.timeOf(a) - timeline.timeOf(b))
  const changesInTime = inTime ? changesIn(neighboursIn(inTime), labelOf) : Infinity
  const isApart = apartIn(group)

  return (feature) => {
    const sorted = sample
      .map((row) => ({ row, key: sortKeyOf(feature(row)) }))
      .sort((a, b) => compare(a.key, b.key))
      .map(({ row }) => row)
    const pairs = neighboursIn(sorted).filter(isApart)
    const chance = Math.min(pairs.length * chanceOfChange, changesInTime) - (classCount - 1)
    const mistakes = changesIn(pairs, labelOf) - (classCount - 1)
    if (mistakes > MAX_MISTAKES * chance) return false
    const values = [...new Set(sample.map(feature))]
    return chance >= (isMeasurement(values, classCount, pairs.length) ? MIN_EVIDENCE_AGAINST_MEASUREMENT : MIN_EVIDENCE)
  }
}

/** Rows that share a value of the feature share their class, as do a patient's visits. */
export function decidesClass({ labelOf, group, timeline, partOf }: Data, sample: readonly Row[]): Check {
  const isApart = apartIn(group)
  return (feature) => {
    const tied = groupsOf(sample, feature).flatMap(neighboursIn)
    // In a split by time, a value that occurs in only one period tells nothing of the next.
    const pairs = tied.filter(isApart).filter(([a, b]) => !timeline || partOf.get(a) !== partOf.get(b))
    const chance = pairs.length * impurityOf(pairs.flat(), labelOf)
    const isEvident = tied.length >= sample.length / 2 && chance >= MIN_EVIDENCE_AGAINST_MEASUREMENT
    return isEvident && changesIn(pairs, labelOf) <= MAX_MISTAKES * chance
  }
}

/** Of two rows from different classes, each has its own class's name more often than the other row does. */
export function namesClass({ label, labelOf }: Data, sample: readonly Row[]): Check {
  const pairs = neighboursIn(sample).filter(([a, b]) => labelOf(a) !== labelOf(b))
  const nameOf = memoize(({ cells }: Row) => {
    const words = wordsOf(textOf(cells[label]))
    // A longer name may be part of a word, as in `cats`. A digit or a letter must stand alone.
    return /^ \p{L}{3}/u.test(words) ? words.trim() : words
  })
  return (feature) => {
    const textIn = memoize((row: Row) => wordsOf(String(feature(row))))
    const count = (text: Row, name: Row): number => textIn(text).split(nameOf(name)).length
    const isNamed = ([a, b]: [Row, Row]): boolean =>
      typeof feature(a) === 'string' && count(a, a) + count(b, b) > count(a, b) + count(b, a)
    return pairs.length >= MIN_EVIDENCE && mostly(pairs, isNamed, MAX_MISTAKES)
  }
}

/** Whether each class is one run of rows, in every set. */
export function isSortedByClass({ parts, classes, rows, labelOf }: Data): boolean {
  const isSorted = (part: Row[]): boolean => changesIn(neighboursIn(part), labelOf) < new Set(part.map(labelOf)).size
  const isEvident = classes.length <= MAX_LEVELS && rows.length * impurityOf(rows, labelOf) >= 2 * MIN_EVIDENCE
  return isEvident && parts.every(isSorted)
}

/** A group's rows are in one set, so what they tell of each other is of no use to a script. */
function apartIn(group: string | undefined): (pair: [Row, Row]) => boolean {
  if (group === undefined) return () => true
  const groupOf = memoize(columnOf(group))
  return ([a, b]) => groupOf(a) !== groupOf(b)
}

/** Whether these distinct values are numbers, and neither codes for the classes nor a run of ids. */
function isMeasurement(values: readonly Value[], classCount: number, pairCount: number): boolean {
  const numbers = values.filter((value) => typeof value === 'number')
  const isId = numbers.length > pairCount && numbers.every(Number.isInteger)
  return numbers.length > classCount && !isId
}

/** Puts `img9` before `img10`. */
function sortKeyOf(value: Value): Value {
  return typeof value === 'number' ? value : value.slice(0, 200).replace(/\d+/g, (digits) => digits.padStart(12, '0'))
}

/** The words and numbers of a text in lower case, each between spaces of its own. */
function wordsOf(text: string): string {
  return ` ${(text.toLowerCase().match(/\p{L}+|\d+/gu) ?? []).join('  ')} `
}
