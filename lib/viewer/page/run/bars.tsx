import type { VNode } from 'preact'
import { duration } from '../../../formats/numbers.js'
import type { Row, Segment } from '../../api-types.js'
import { Mark, toneOf } from '../parts/status.js'
import { momentAfter } from './axis.js'
import { durationOf, statusOf } from './row-labels.js'

interface Timed {
  segments: Segment[]
  axis: (time: number) => number
}

export function Bar({
  row,
  isParent,
  segments,
  axis,
  now,
}: Timed & { row: Row; isParent: boolean; now: number }): VNode {
  const { status, start, seconds, kind } = row
  const end = row.end ?? (status === 'unfinished' ? momentAfter(start, seconds, segments) : now)
  const shown = statusOf(row)
  const tone = shown !== 'completed' ? toneOf(shown) : isParent ? 'parent' : kind === 'model' ? 'model' : 'done'
  return (
    <>
      <span class="track">
        <span class={`bar ${tone} ${isParent ? 'thin' : ''}`} style={span(axis(start), axis(end))} />
      </span>
      <span class="number">{durationOf(row, segments, now)}</span>
    </>
  )
}

/** The processes that the run has had, and how each ended. */
export function Segments({ segments, axis }: Timed): VNode {
  return (
    <ol class="track segments" aria-label="Processes">
      {segments.map(({ from, to, ending }, index) => {
        const label = `${index === 0 ? 'started' : 'resumed'} → ${ending}`
        const title = `${label}, ${duration((to - from) / 1000)} from ${new Date(from).toLocaleString()}`
        return (
          <li
            class={toneOf(ending)}
            style={span(axis(from), axis(Math.max(to, from + 1)))}
            title={title}
            aria-label={label}
          >
            <span>{ending}</span>
            <Mark status={ending} isLabelled={false} />
          </li>
        )
      })}
    </ol>
  )
}

/** A band across all lines for each time that no process had the run. */
export function Gaps({ segments, axis }: Timed): VNode {
  return (
    <div class="line gaps" aria-hidden="true">
      <span />
      <span class="track">
        {segments.slice(1).map(({ from }, index) => {
          const { to = from, ending = '' } = segments[index] ?? {}
          return <span class={toneOf(ending)} style={span(axis(to), axis(from))} />
        })}
      </span>
    </div>
  )
}

function span(from: number, to: number): { left: string; width: string } {
  return { left: `${from}%`, width: `${Math.max(0, to - from)}%` }
}
