import type { Sitting } from '../../shapes.js'

/** Of the whole width: each gap between two sittings, and all of the gaps together at most. */
const [GAP, ALL_GAPS] = [2.5, 30]

/**
 * Gives the place of a moment, from 0 to 100. The time between two sittings takes a narrow gap however long it was, so
 * that a night of waiting does not squash the work.
 */
export function axisOf(sittings: readonly Sitting[]): (time: number) => number {
  const gap = Math.min(GAP, ALL_GAPS / sittings.length)
  const lengthOf = ({ from, to }: Sitting): number => Math.max(1, to - from)
  const perMs = (100 - gap * (sittings.length - 1)) / sittings.reduce((sum, each) => sum + lengthOf(each), 0)
  let left = 0
  const spans = sittings.map((sitting) => {
    const span = { from: sitting.from, length: lengthOf(sitting), left }
    left += span.length * perMs + gap
    return span
  })
  return (time) => {
    const span = spans.findLast(({ from }) => from <= time)
    return span ? span.left + Math.min(time - span.from, span.length) * perMs : 0
  }
}
