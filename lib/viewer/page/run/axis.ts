import type { Row, Segment } from '../../shapes.js'

/** Of the whole width: each gap between two sittings, and all of the gaps together at most. */
const [GAP, ALL_GAPS] = [2.5, 30]

/**
 * Gives the place of a moment, from 0 to 100. The time between two sittings takes a narrow gap however long it was, so
 * that a night of waiting does not squash the work.
 */
export function axisOf(sittings: readonly Segment[]): (time: number) => number {
  const gap = Math.min(GAP, ALL_GAPS / sittings.length)
  const lengthOf = ({ from, to }: Segment): number => Math.max(1, to - from)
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

/** For how long a step has run. Its row counts only the processes that have ended, or that finished it. */
export function secondsOf({ status, start, seconds }: Row, sittings: readonly Segment[], now: number): number {
  const last = sittings.at(-1)
  const isGoing = last?.ending === 'running' && (status === 'running' || status === 'waiting')
  return seconds + (isGoing ? Math.max(0, now - Math.max(start, last.from)) / 1000 : 0)
}

/** The moment at which a step had run for this long, counting only the time in sittings. */
export function momentAfter(start: number, seconds: number, sittings: readonly Segment[]): number {
  let left = seconds * 1000
  for (const { from, to } of sittings) {
    const since = Math.max(start, from)
    if (since + left <= to) return since + left
    left -= Math.max(0, to - since)
  }
  return sittings.at(-1)?.to ?? start
}
