import type { Point } from '@dagrejs/dagre'
import type { VNode } from 'preact'
import { useEffect, useMemo, useRef, useState } from 'preact/hooks'
import type { RunView, State } from '../../api-types.js'
import { toneOf } from '../parts/status.js'
import { runLink } from '../route.js'
import { holdsCurrent, layOut, NODE_HEIGHT, type Box } from './layout.js'

/** A wide graph shrinks to this much of its size, and then scrolls. */
const MIN_SCALE = 0.8

interface Shared {
  run: RunView
  toggle: (box: Box) => void
}

/** The flow as it really ran, with its repeats folded. */
export function Graph({ run, graph }: { run: RunView; graph?: State }): VNode | null {
  const [chosen, setChosen] = useState<ReadonlyMap<string, boolean>>(new Map())
  const root = useMemo(() => graph && layOut(graph, chosen), [graph, chosen])
  const frame = useRef<HTMLDivElement>(null)
  useEffect(() => centre(frame.current), [graph === undefined, currentKey(root)])
  if (run.step_count === 0) return null

  const toggle = ({ key, isOpen }: Box): void => setChosen(new Map(chosen).set(key, !isOpen))
  return (
    <section class="card graph" aria-label="Graph">
      <div class="frame" ref={frame}>
        {root && (
          <svg
            viewBox={`0 0 ${root.width} ${root.height}`}
            style={{ maxWidth: `${root.width}px`, minWidth: `${root.width * MIN_SCALE}px` }}
          >
            <marker id="arrow" viewBox="0 0 8 8" refX="7.5" refY="4" markerWidth="6" markerHeight="6" orient="auto">
              <path d="M0 .5L8 4L0 7.5z" />
            </marker>
            <Inside box={root} run={run} toggle={toggle} />
          </svg>
        )}
      </div>
    </section>
  )
}

function Inside({ box: { boxes, arrows }, ...shared }: Shared & { box: Box }): VNode {
  return (
    <>
      {arrows.map(({ points, title }) => (
        <path class="arrow" d={curveThrough(points)} marker-end="url(#arrow)">
          <title>{title}</title>
        </path>
      ))}
      {boxes.map((box) => (
        <Node key={box.key} box={box} {...shared} />
      ))}
    </>
  )
}

function Node({ box, run, toggle }: Shared & { box: Box }): VNode {
  const { state, name, tally, x, y, width, height, isOpen } = box
  const canOpen = state.states.length > 0
  const isBusy = state.open > 0 && (run.status === 'running' || run.status === 'waiting')
  const isHighlighted = state.current || (!isOpen && (isBusy || holdsCurrent(state)))
  const look = isHighlighted ? `highlighted ${toneOf(run.status)}` : state.failed === state.count ? 'failed' : ''
  const onKeyDown = (event: KeyboardEvent): void => {
    if (event.key !== 'Enter' && event.key !== ' ') return
    event.preventDefault()
    toggle(box)
  }
  return (
    <g class={`node ${isOpen ? 'open' : ''} ${look}`} transform={`translate(${x} ${y})`}>
      {isOpen && <rect width={width} height={height} rx="9" />}
      <a
        href={runLink(run.id, state.failed_step ?? state.step)}
        aria-current={isHighlighted ? 'step' : undefined}
        aria-label={`${name} ${tally}`.trim()}
      >
        <title>{`${state.name} (${state.kind})`}</title>
        {!isOpen && <rect width={width} height={height} rx="7" />}
        <text x={canOpen ? 24 : 10} y={NODE_HEIGHT / 2 + 4}>
          {name} <tspan class={state.failed > 0 ? 'bad' : ''}>{tally}</tspan>
        </text>
      </a>
      {canOpen && (
        <g
          class="toggle"
          role="button"
          tabindex={0}
          aria-label={`Steps inside ${name}`}
          aria-expanded={isOpen}
          onClick={() => toggle(box)}
          onKeyDown={onKeyDown}
        >
          <rect width="22" height={NODE_HEIGHT} />
          <path d={isOpen ? 'M9 12l4 4 4-4' : 'M11 10l4 4-4 4'} />
        </g>
      )}
      <Inside box={box} run={run} toggle={toggle} />
    </g>
  )
}

function curveThrough([first, ...rest]: Point[]): string {
  const bends = rest.map(({ x, y }, index) => {
    const next = rest[index + 1]
    return next ? `Q${x} ${y} ${(x + next.x) / 2} ${(y + next.y) / 2}` : `L${x} ${y}`
  })
  return first ? `M${first.x} ${first.y}${bends.join('')}` : ''
}

function currentKey(box: Box | undefined): string | undefined {
  return box?.state.current ? box.key : box?.boxes.map(currentKey).find(Boolean)
}

/** Scrolls the highlighted state into view, without scrolling anything else. */
function centre(frame: HTMLElement | null): void {
  const highlighted = frame?.querySelector('[aria-current]')?.getBoundingClientRect()
  if (!frame || !highlighted) return
  const { left, right, top, bottom } = frame.getBoundingClientRect()
  if (highlighted.left < left || highlighted.right > right)
    frame.scrollLeft += (highlighted.left + highlighted.right - left - right) / 2
  if (highlighted.top < top || highlighted.bottom > bottom)
    frame.scrollTop += (highlighted.top + highlighted.bottom - top - bottom) / 2
}
