import { depthOf, REPORTED_LEVELS, type LoadedRun, type PastStep } from '../run/index.js'
import { childrenOf, currentStep, isListItem, nearestRecorded } from './tree.js'

/** If more names than this differ only in their numbers, the number is a loop counter, and they are one state. */
const MAX_NUMBERED_NAMES = 10

/** A node of the graph: all the steps with the same name under the same parent state, and their child states. */
export interface State {
  name: string
  kind: string
  count: number
  failed: number
  /** Whether the run is here, or stopped here. */
  current: boolean
  /** How many of them have no result yet. */
  open: number
  /** The id of the one that is current, or else of the latest. */
  step: string
  /** The id of one that failed: the current one, or else the first. */
  failed_step?: string
  states: State[]
  /** Which child state followed which, by name, and how often. */
  edges: Edge[]
  /** The name of the child state that was called last. */
  last?: string
}

interface Edge {
  from: string
  to: string
  count: number
}

type Namer = (step: PastStep) => string

/** The graph of a flow as it ran, with repeats folded into counts. Sibling names beyond `max` share one state. */
export function graphOf({ history, header, status }: LoadedRun, max = Infinity): State {
  const current = history.end ? nearestRecorded(history, history.end.step) : currentStep(history)
  return { ...fold(header.id, [history.root], current, max), kind: status }
}

function fold(name: string, steps: PastStep[], current: string | undefined, max: number): State {
  const siblingGroups = steps.filter((step) => step.steps > 0 && depthOf(step.id) < REPORTED_LEVELS).map(childrenOf)
  const nameOf = namerOf(siblingGroups, max)
  const byName = new Map<string, PastStep[]>()
  for (const children of siblingGroups) {
    for (const child of children) entryOf(byName, nameOf(child), () => []).push(child)
  }
  const last = steps.at(-1)?.children.at(-1)
  const here = steps.find(({ id }) => id === current)
  const failures = steps.filter(({ failed }) => failed)
  return {
    name,
    kind: steps[0]?.kind ?? 'step',
    count: steps.length,
    failed: failures.length,
    current: here !== undefined,
    open: steps.filter(({ result, optional }) => !result && !optional).length,
    step: (here ?? steps.at(-1))?.id ?? '',
    failed_step: (here?.failed ? here : failures[0])?.id,
    states: [...byName].map(([each, sameName]) => fold(each, sameName, current, max)),
    edges: edgesOf(siblingGroups, nameOf),
    last: last && nameOf(last),
  }
}

/** Maps a step to its state's name. All the items of a list share one state. */
function namerOf(siblingGroups: PastStep[][], max: number): Namer {
  const names = new Set<string>()
  for (const steps of siblingGroups) for (const step of steps) if (!isListItem(step)) names.add(step.name)
  const shapes = new Map([...names].map((name) => [name, name.replace(/\d+/g, 'N')]))
  const counts = new Map<string, number>()
  for (const shape of shapes.values()) counts.set(shape, (counts.get(shape) ?? 0) + 1)

  const labels = new Map<string, string>()
  const used = new Set<string>()
  for (const [name, shape] of shapes) {
    const label = (counts.get(shape) ?? 0) > MAX_NUMBERED_NAMES ? shape : name
    if (used.size < max) used.add(label)
    if (used.has(label)) labels.set(name, label)
  }
  return (step) => (isListItem(step) ? 'item' : (labels.get(step.name) ?? '(others)'))
}

function edgesOf(siblingGroups: PastStep[][], nameOf: Namer): Edge[] {
  const edges: Edge[] = []
  const bySource = new Map<string, Map<string, Edge>>()
  const count = (from: string, to: string): void => {
    const targets = entryOf(bySource, from, () => new Map<string, Edge>())
    const edge = entryOf(targets, to, () => ({ from, to, count: 0 }))
    if (edge.count++ === 0) edges.push(edge)
  }
  for (const siblings of siblingGroups) forEachEdge(siblings, nameOf, count)
  return edges
}

/**
 * Visits an edge to each step from its direct predecessors: siblings whose results were known when it was called, but
 * not already known when another such sibling was called. So steps that ran in parallel are not connected.
 */
function forEachEdge(siblings: PastStep[], nameOf: Namer, visit: (from: string, to: string) => void): void {
  const endOf = (step: PastStep): number => step.result?.seq ?? Infinity
  const byEnd = siblings.toSorted((a, b) => endOf(a) - endOf(b))
  const latestEnds = new Map<string, number>()
  let ended = 0
  for (const step of siblings.toSorted((a, b) => a.calledAfter - b.calledAfter)) {
    for (let next; (next = byEnd[ended]) && endOf(next) <= step.calledAfter; ended++) {
      for (const [name, end] of latestEnds) if (end <= next.calledAfter) latestEnds.delete(name)
      latestEnds.set(nameOf(next), endOf(next))
    }
    const to = nameOf(step)
    // The items of a list only wait for a concurrency slot, and do not depend on one another.
    if (to !== 'item') for (const from of latestEnds.keys()) visit(from, to)
  }
}

function entryOf<Value>(map: Map<string, Value>, key: string, make: () => Value): Value {
  let value = map.get(key)
  if (value === undefined) map.set(key, (value = make()))
  return value
}
