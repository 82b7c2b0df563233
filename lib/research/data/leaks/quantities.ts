// Checks for a label that is a quantity.
import type { Row } from '../types.js'
import {
  compare,
  impurityOf,
  MAX_LEVELS,
  MAX_MISTAKES,
  MIN_EVIDENCE,
  MIN_EVIDENCE_AGAINST_MEASUREMENT,
  mostly,
  type Check,
  type Column,
  type Data,
} from './evidence.js'

/** Two rows, and whether the label rises (1) or falls (-1) from one to the other. */
interface Move {
  from: Row
  to: Row
  sign: number
}

/** The feature equals the label. No other check sees that in a label that only ever rises, such as a running total. */
export function copiesLabel({ rows, positions, labelOf }: Data): Check {
  const sample = positions.flatMap((index) => rows[index] ?? [])
  const chance = impurityOf(sample, labelOf)
  return (feature) =>
    sample.length * chance >= MIN_EVIDENCE &&
    mostly(sample, (row) => feature(row) === labelOf(row), MAX_MISTAKES * chance)
}

/**
 * The feature rises and falls with the label of the row that is `offset` further on. That must hold between random
 * rows, and also between consecutive ones, where a trend that the two merely share does not help.
 */
export function tracksLabel({ ordered, positions, classes, labelOf, timeline }: Data, offset: number): Check {
  if (classes.length <= MAX_LEVELS) return () => false
  const movesFrom = (others: readonly number[]): Move[] =>
    positions.flatMap((index, at) => {
      const other = others[at] ?? NaN
      const [from, to, before, after] = [index, other, index + offset, other + offset].map((each) => ordered[each])
      const sign = before && after ? compare(labelOf(after), labelOf(before)) : 0
      return from && to && sign !== 0 ? { from, to, sign } : []
    })
  const random = movesFrom(positions.slice(1))
  const consecutive = movesFrom(positions.map((index) => index + 1))
  // A source that is sorted by label has no falls to compare. Without a time, its order is no trend either.
  const isSorted = new Set(consecutive.map(({ sign }) => sign)).size === 1
  const required = isSorted && !timeline && offset === 0 ? [random] : [random, consecutive]
  return (feature) => required.every((moves) => follows(feature, moves))
}

function follows(feature: Column, moves: readonly Move[]): boolean {
  let [agreement, featureDrift, labelDrift] = [0, 0, 0]
  for (const { from, to, sign } of moves) {
    const own = compare(feature(to), feature(from))
    agreement += own * sign
    featureDrift += own
    labelDrift += sign
  }
  const way = Math.sign(agreement)
  const mistakes = (moves.length - way * agreement) / 2
  const chance = (moves.length - Math.abs(featureDrift * labelDrift) / moves.length) / 2
  if (mistakes === 0) return chance >= MIN_EVIDENCE
  return chance >= MIN_EVIDENCE_AGAINST_MEASUREMENT && mistakes <= MAX_MISTAKES * chance
}
