import { setImmediate as nextTurn } from 'node:timers/promises'
import { seededRandom } from './random.js'

const RESAMPLES = 1000
/** How many items are resampled between turns of the event loop, so that a large test set does not delay a stop. */
const ITEMS_PER_TURN = 50_000

/** The 97.5th percentile of Student's t, for 1 to 10 degrees of freedom. For more, the last errs on the safe side. */
const STUDENT_T = [12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228]

export function mean(values: readonly number[]): number {
  return values.reduce((sum, value) => sum + value, 0) / values.length
}

/**
 * The gain that a change of seed alone brings one time in forty, if scores are normal. It is larger for few seeds, whose
 * spread may be small by luck.
 */
export function noiseOf(scores: readonly number[]): number {
  // The mean of equal scores can be off by a rounding error, which is not noise.
  if (scores.every((score) => score === scores[0])) return 0
  const centre = mean(scores)
  const variance = scores.reduce((sum, score) => sum + (score - centre) ** 2, 0) / (scores.length - 1)
  return Math.min(...STUDENT_T.slice(0, scores.length - 1)) * Math.sqrt(2 * variance)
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
  statistic: (sample: Item[]) => number,
): Promise<[number, number]> {
  const random = seededRandom(0)
  const values: number[] = []
  let sinceTurn = 0
  for (let round = 0; round < RESAMPLES; round++) {
    const sample = resampled(clusters, random)
    const value = statistic(sample)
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
