import type { PastStep } from '../run/past-step.js'
import type { Recording } from '../run/recording.js'
import { childrenOf, currentStep } from './tree.js'

/** More names than this that differ only in their numbers are a loop's counter, and not states of their own. */
const MOST_NUMBERED = 10

/** All the steps that have one name in one place, and the states inside them. */
export interface State {
  name: string
  kind: string
  count: number
  failed: number
  /** Whether the run is here, or stopped here. */
  current: boolean
  states: State[]
  /** Which of those followed which, by their names, and how often. */
  edges: { from: string; to: string; count: number }[]
  /** The name of the one that was called last. */
  last?: string
}

/** A flow as it really ran, with its repeats folded into counts. */
export function graphOf({ history, header, status }: Recording): State {
  const current = history.end ? history.end.step : currentStep(history)
  return { ...fold(header.id, [history.root], current), kind: status }
}

function fold(name: string, steps: PastStep[], current: string | undefined): State {
  const byName = new Map<string, PastStep[]>()
  const edges = new Map<string, State['edges'][number]>()
  const nameOf = namerOf(steps.flatMap(childrenOf))
  for (const children of steps.map(childrenOf)) {
    for (const child of children) {
      const namesakes = byName.get(nameOf(child)) ?? []
      byName.set(nameOf(child), namesakes)
      namesakes.push(child)
    }
    for (const [from, to] of successions(children, nameOf)) {
      const key = JSON.stringify([from, to])
      edges.set(key, { from, to, count: (edges.get(key)?.count ?? 0) + 1 })
    }
  }
  const last = steps.at(-1)?.children.at(-1)
  return {
    name,
    kind: steps[0]?.kind ?? 'step',
    count: steps.length,
    failed: steps.filter(({ failed }) => failed).length,
    current: steps.some(({ id }) => id === current),
    states: [...byName].map(([each, namesakes]) => fold(each, namesakes, current)),
    edges: [...edges.values()],
    last: last && nameOf(last),
  }
}

/** The items of a list differ in name, and are one state all the same. */
function namerOf(steps: PastStep[]): (step: PastStep) => string {
  const shapeOf = (name: string): string => name.replace(/\d+/g, 'N')
  const counts = new Map<string, number>()
  for (const name of new Set(steps.map(({ name }) => name))) {
    counts.set(shapeOf(name), (counts.get(shapeOf(name)) ?? 0) + 1)
  }
  return ({ kind, name }) => {
    if (kind === 'item' && name !== 'iteration') return 'item'
    return (counts.get(shapeOf(name)) ?? 0) > MOST_NUMBERED ? shapeOf(name) : name
  }
}

/**
 * Pairs each step with those that it came straight after: siblings whose results were known at its call, and were not
 * already known at the call of another such. So steps that ran side by side are not joined.
 */
function* successions(siblings: PastStep[], nameOf: (step: PastStep) => string): Generator<[string, string]> {
  const endOf = (step: PastStep): number => step.result?.seq ?? Infinity
  const byEnd = siblings.toSorted((a, b) => endOf(a) - endOf(b))
  let latest = new Map<string, PastStep>()
  let ended = 0
  for (const step of siblings.toSorted((a, b) => a.knewUpTo - b.knewUpTo)) {
    for (let next; (next = byEnd[ended]) && endOf(next) <= step.knewUpTo; ended++) {
      const { knewUpTo } = next
      latest = new Map([...latest].filter(([, earlier]) => endOf(earlier) > knewUpTo)).set(nameOf(next), next)
    }
    // The items of a list only wait for room, and do not follow from one another.
    if (nameOf(step) !== 'item') for (const name of latest.keys()) yield [name, nameOf(step)]
  }
}
