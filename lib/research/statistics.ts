import { setImmediate as nextTurn } from 'node:timers/promises'
import { seededRandom } from './random.js'

const RESAMPLES = 1000
/** How many items are resampled between turns of the event loop, so that a large test set does not delay a stop. */
const ITEMS_PER_TURN = 50_000

/** The 97.5th percentile of Student's t, for 1 to 10 degrees of freedom. For more, the last errs on the safe side. */
const STUDENT_T = [12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228]

/** Resampling fewer rows or groups than this gives an interval that is far too narrow. */
export const MIN_CLUSTERS = 8

/** How a mean of scores, one for each seed, compares with another. */
export interface Difference {
  /** The first mean, less the second. */
  value: number
  /** The difference that seeds alone exceed one time in forty, if scores are normal. */
  noise: number
}

export function mean(values: readonly number[]): number {
  const [first = NaN] = values
  // The sum of equal values can be off by a rounding error, which would pass for noise.
  return values.every((value) => value === first)
    ? first
    : values.reduce((sum, value) => sum + value, 0) / values.length
}

/** Welch's comparison of two samples. One that has a single score is taken to be as noisy as the other. */
export function difference(a: readonly number[], b: readonly number[]): Difference {
  const parts = [a, b].map((scores) => {
    const measured = [scores, a, b].find(({ length }) => length > 1) ?? [0, 0]
    return { variance: varianceOf(measured) / scores.length, freedom: measured.length - 1 }
  })
  const total = parts.reduce((sum, { variance }) => sum + variance, 0)
  const freedom = total ** 2 / parts.reduce((sum, part) => sum + part.variance ** 2 / part.freedom, 0)
  return { value: mean(a) - mean(b), noise: total === 0 ? 0 : studentT(freedom) * Math.sqrt(total) }
}

/** The difference between two single scores that a change of seed alone brings one time in forty. */
export function noiseOf(scores: readonly number[]): number {
  return studentT(scores.length - 1) * Math.sqrt(2 * varianceOf(scores))
}

function varianceOf(values: readonly number[]): number {
  const centre = mean(values)
  return values.reduce((sum, value) => sum + (value - centre) ** 2, 0) / (values.length - 1)
}

function studentT(freedom: number): number {
  return Math.min(...STUDENT_T.slice(0, Math.round(freedom)))
}

/** The items that share a key, in the order of each key's first item. */
export function groupsOf<Item>(items: readonly Item[], keyOf: (item: Item, index: number) => unknown): Item[][] {
  const groups = new Map<unknown, Item[]>()
  for (const [index, item] of items.entries()) {
    const key = keyOf(item, index)
    const group = groups.get(key) ?? []
    group.push(item)
    groups.set(key, group)
  }
  return [...groups.values()]
}

/** A 95% percentile bootstrap interval. Clusters are drawn whole, since their items are not independent. */
export async function bootstrap<Item>(
  clusters: readonly Item[][],
  statistic: (sample: Item[]) => number | Promise<number>,
): Promise<[number, number]> {
  const random = seededRandom(0)
  const values: number[] = []
  let sinceTurn = 0
  for (let round = 0; round < RESAMPLES; round++) {
    const sample = resampled(clusters, random)
    const value = await statistic(sample)
    // AUC has no value for a sample that happens to hold one class.
    if (Number.isFinite(value)) values.push(value)
    if ((sinceTurn += sample.length) < ITEMS_PER_TURN) continue
    sinceTurn = 0
    await nextTurn()
  }
  values.sort((a, b) => a - b)
  const at = (share: number): number => values[Math.round(share * (values.length - 1))] ?? NaN
  return [at(0.025), at(0.975)]
}

/** `flatMap` would be equivalent, but several times slower. */
function resampled<Item>(clusters: readonly Item[][], random: () => number): Item[] {
  const sample: Item[] = []
  for (let drawn = 0; drawn < clusters.length; drawn++) {
    for (const item of clusters[Math.floor(random() * clusters.length)] ?? []) sample.push(item)
  }
  return sample
}
