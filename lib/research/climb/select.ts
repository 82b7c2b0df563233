// The policies that choose what an experiment builds on.
import type { Direction } from '../metrics.js'
import type { Baseline, Experiment } from './records.js'
import { bestOf, gainOf } from './rules.js'

/** How much an untried node counts for, where the ranks of all scores span 1. */
const EXPLORATION = 0.7

/** The baseline, which is number 0, or an experiment that has a score. */
export interface SearchNode {
  number: number
  parent?: number
  title: string
  score: number
  /** How many experiments have built on it, including those in flight and those that failed. */
  children: number
}

export interface SearchTree {
  nodes: SearchNode[]
  /** The number of the best so far. */
  best: number
  direction: Direction
}

/** Returns the number of the node that the next experiment builds on. It runs as a step. */
export type Select = (tree: SearchTree) => number | Promise<number>

export const POLICIES = { greedy: ({ best }) => best, tree: upperConfidence } satisfies Record<string, Select>

/** `parents` has the parent of every experiment that has begun. */
export function treeOf(
  baseline: Baseline,
  history: readonly Experiment[],
  parents: readonly number[],
  direction: Direction,
): SearchTree {
  const nodes = [{ number: 0, parent: undefined, title: 'Baseline', score: baseline.score }, ...history].flatMap(
    ({ number, parent, title, score }) =>
      score === undefined
        ? []
        : { number, parent, title, score, children: parents.filter((each) => each === number).length },
  )
  return { nodes, best: bestOf(baseline, history).experiment, direction }
}

/**
 * UCB1 over all nodes, so that a change which did not pay by itself still gets a follow-up. Ranks stand in for scores,
 * which have no common scale.
 */
function upperConfidence({ nodes, best, direction }: SearchTree): number {
  const total = nodes.reduce((sum, { children }) => sum + children, 0)
  const valueOf = ({ score, children }: SearchNode): number => {
    const rank = nodes.filter((other) => gainOf(direction, other.score, score) > 0).length / nodes.length
    return rank + EXPLORATION * Math.sqrt(Math.log(total + 1) / (children + 1))
  }
  return nodes.toSorted((a, b) => valueOf(b) - valueOf(a))[0]?.number ?? best
}
