import type { Row, Segment } from '../../api-types.js'

/** Percentages of the width: one gap between segments, and the maximum for all the gaps together. */
const [GAP, ALL_GAPS] = [2.5, 30]

/**
 * Returns a function from a time to its position, from 0 to 100. The time between two segments is a narrow gap however
 * long it was, so that a night of waiting does not squash the work.
 */
export function axisOf(segments: readonly Segment[]): (time: number) => number {
  const gap = Math.min(GAP, ALL_GAPS / segments.length)
  const lengthOf = ({ from, to }: Segment): number => Math.max(1, to - from)
  const perMs = (100 - gap * (segments.length - 1)) / segments.reduce((sum, each) => sum + lengthOf(each), 0)
  let left = 0
  const spans = segments.map((segment) => {
    const span = { from: segment.from, length: lengthOf(segment), left }
    left += span.length * perMs + gap
    return span
  })
  return (time) => {
    const span = spans.findLast(({ from }) => from <= time)
    return span ? span.left + Math.min(time - span.from, span.length) * perMs : 0
  }
}

/** For how long a step has run. Its row counts only the processes that have ended, or that finished it. */
export function secondsOf({ status, start, seconds }: Row, segments: readonly Segment[], now: number): number {
  const last = segments.at(-1)
  const isRunning = last?.ending === 'running' && (status === 'running' || status === 'waiting')
  return seconds + (isRunning ? Math.max(0, now - Math.max(start, last.from)) / 1000 : 0)
}

/** The time at which a step had run for this long, counting only the time within segments. */
export function momentAfter(start: number, seconds: number, segments: readonly Segment[]): number {
  let left = seconds * 1000
  for (const { from, to } of segments) {
    const since = Math.max(start, from)
    if (since + left <= to) return since + left
    left -= Math.max(0, to - since)
  }
  return segments.at(-1)?.to ?? start
}
