import { Graph, layout, type EdgeLabel, type GraphLabel, type NodeLabel, type Point } from '@dagrejs/dagre'
import { count } from '../../../formats/numbers.js'
import { clip, escapeControls } from '../../../formats/phrases.js'
import type { State } from '../../api-types.js'

export const NODE_HEIGHT = 28
const [PADDING, HEADING] = [10, 28]
/** Labels are in a fixed-width font, so their width is known without measuring. */
const CHARACTER_WIDTH = 7.25
/** A graph with more states than this starts collapsed, except for the boxes that hold the current step. */
const MAX_OPEN_STATES = 16

/** A state with its position inside its parent box. */
export interface Box {
  key: string
  state: State
  name: string
  tally: string
  x: number
  y: number
  width: number
  height: number
  isOpen: boolean
  boxes: Box[]
  arrows: { points: Point[]; title: string }[]
}

/** Lays out each box on its own, innermost first. `chosen` has the boxes that the user has expanded or collapsed. */
export function layOut(root: State, chosen: ReadonlyMap<string, boolean>): Box {
  const isSmall = sizeOf(root) <= MAX_OPEN_STATES

  function boxOf(state: State, key: string, depth: number): Box {
    const isOpen = state.states.length > 0 && (chosen.get(key) ?? (isSmall || depth < 2 || holdsCurrent(state)))
    const name = clip(escapeControls(state.name), 28)
    const tally = [
      state.count > 1 && `×${count(state.count)}`,
      state.failed > 0 && (state.count > 1 ? `(${count(state.failed)} failed)` : 'failed'),
    ]
      .filter(Boolean)
      .join(' ')
    const labelWidth =
      `${name} ${tally}`.trim().length * CHARACTER_WIDTH + 2 * PADDING + (state.states.length > 0 ? 16 : 0)
    const box = { key, state, name, tally, x: 0, y: 0, isOpen }
    if (!isOpen) return { ...box, width: labelWidth, height: NODE_HEIGHT, boxes: [], arrows: [] }

    const inner = state.states.map((each) => boxOf(each, `${key}/${encodeURIComponent(each.name)}`, depth + 1))
    const top = depth === 0 ? PADDING : HEADING
    const { width, height, ...placed } = arrange(state, inner, { x: PADDING, y: top })
    return { ...box, ...placed, width: Math.max(labelWidth, width + 2 * PADDING), height: height + top + PADDING }
  }
  return boxOf(root, '', 0)
}

function arrange({ edges }: State, boxes: Box[], origin: Point): Pick<Box, 'width' | 'height' | 'boxes' | 'arrows'> {
  const graph = new Graph<GraphLabel, NodeLabel, EdgeLabel>()
  const ids = new Map(boxes.map(({ state }, index) => [state.name, `s${index}`]))
  for (const [index, { width, height }] of boxes.entries()) graph.setNode(`s${index}`, { width, height })
  // A state's own count says that it follows itself.
  const links = edges
    .filter(({ from, to }) => from !== to)
    .map((edge): typeof edge & { label: EdgeLabel } => ({ ...edge, label: {} }))
  for (const { from, to, label } of links) graph.setEdge(ids.get(from) ?? '', ids.get(to) ?? '', label)
  // Arrows that fan out or come back need more room than those of a plain chain.
  graph.setGraph({ rankdir: 'LR', nodesep: 10, edgesep: 10, ranksep: links.length < boxes.length ? 24 : 40 })
  layout(graph)

  const moved = ({ x = 0, y = 0 }: Partial<Point>): Point => ({ x: x + origin.x, y: y + origin.y })
  const { width = 0, height = 0 } = graph.graph()
  return {
    width,
    height,
    boxes: boxes.map((box, index) => {
      const centre = moved(graph.node(`s${index}`))
      return { ...box, x: centre.x - box.width / 2, y: centre.y - box.height / 2 }
    }),
    arrows: links.map(({ from, to, count: times, label }) => ({
      points: (label.points ?? []).map(moved),
      title: `${from} → ${to}, ×${count(times)}`,
    })),
  }
}

export function holdsCurrent({ current, states }: State): boolean {
  return current || states.some(holdsCurrent)
}

function sizeOf({ states }: State): number {
  return states.reduce((sum, state) => sum + 1 + sizeOf(state), 0)
}
