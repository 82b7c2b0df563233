import { sha256 } from '../formats/digest.js'

/** Numbers from 0 up to 1 that depend on the seed alone: a counter, scrambled by multiplying and shifting. */
export function seededRandom(seed: number): () => number {
  let counter = Number.parseInt(sha256(String(seed)).slice(0, 8), 16)
  return () => {
    counter = (counter + 0x9e3779b9) | 0
    const once = Math.imul(counter ^ (counter >>> 16), 0x85ebca6b)
    const twice = Math.imul(once ^ (once >>> 13), 0xc2b2ae35)
    return ((twice ^ (twice >>> 16)) >>> 0) / 2 ** 32
  }
}

/** A copy in an order that depends on `random` alone. */
export function shuffled<Item>(items: readonly Item[], random: () => number): Item[] {
  return items
    .map((item) => ({ item, rank: random() }))
    .sort((a, b) => a.rank - b.rank)
    .map(({ item }) => item)
}
