import type { VNode } from 'preact'
import { duration } from '../../../formats/figures.js'
import type { Row, Segment } from '../../shapes.js'
import { Mark, toneOf } from '../parts/status.js'
import { momentAfter, secondsOf } from './axis.js'

interface Timed {
  sittings: Segment[]
  axis: (time: number) => number
}

export function Bar({
  row,
  isParent,
  sittings,
  axis,
  now,
}: Timed & { row: Row; isParent: boolean; now: number }): VNode {
  const { status, start, seconds, kind } = row
  const end = row.end ?? (status === 'unfinished' ? momentAfter(start, seconds, sittings) : now)
  const tone = status !== 'completed' ? toneOf(status) : isParent ? 'parent' : kind === 'model' ? 'model' : 'done'
  return (
    <>
      <span class="track">
        <span class={`bar ${tone} ${isParent ? 'thin' : ''}`} style={span(axis(start), axis(end))} />
      </span>
      <span class="number">{duration(secondsOf(row, sittings, now))}</span>
    </>
  )
}

/** The processes that the run has had, and how each ended. */
export function Sittings({ sittings, axis }: Timed): VNode {
  return (
    <ol class="track sittings" aria-label="Processes">
      {sittings.map(({ from, to, ending }, index) => {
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
export function Breaks({ sittings, axis }: Timed): VNode {
  return (
    <div class="line breaks" aria-hidden="true">
      <span />
      <span class="track">
        {sittings.slice(1).map(({ from }, index) => {
          const { to = from, ending = '' } = sittings[index] ?? {}
          return <span class={toneOf(ending)} style={span(axis(to), axis(from))} />
        })}
      </span>
    </div>
  )
}

function span(from: number, to: number): { left: string; width: string } {
  return { left: `${from}%`, width: `${Math.max(0, to - from)}%` }
}
