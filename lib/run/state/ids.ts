import { Refusal } from '../../errors.js'
import { listOf } from '../../formats/phrases.js'

/** The id of the flow itself, as the parent of its steps. */
export const ROOT = ''

/** The id of the first step of this name in this parent. Its repeats add `#2`, `#3` and so on. */
export function baseId(parent: string, name: string): string {
  // A lone `%` can come from no other name, so it stands for the empty one.
  const segment = name.replace(/[%/#=]/g, encodeURIComponent).toWellFormed() || '%'
  return parent === ROOT ? segment : `${parent}/${segment}`
}

/** The id of the nth step of a name, given that of the first. */
export function numberedId(base: string, number: number): string {
  return number === 1 ? base : `${base}#${number}`
}

/** Marks the ids of auxiliary steps: those of an `onStop` handler or a `recover`, which run anew each time. No name can hold a `#`. */
export function auxiliaryMark(purpose: 'stop' | 'recover', serial: string): string {
  return `#${purpose}${serial}`
}

/** Whether this is a step of an `onStop` handler or a `recover`. */
export function isAuxiliary(id: string): boolean {
  return /#[a-z][^/]*$/.test(id)
}

/** Returns `ROOT` for a step of the flow itself. */
export function parentId(id: string): string {
  return id.slice(0, Math.max(0, id.lastIndexOf('/')))
}

/** Reports walk the tree of steps by recursion, and leave out what is deeper than this below where they begin. */
export const REPORTED_LEVELS = 1000

/** 1 for a step of the flow itself. */
export function depthOf(id: string): number {
  let depth = 1
  for (let at = id.indexOf('/'); at >= 0; at = id.indexOf('/', at + 1)) depth++
  return depth
}

/** Finds the step that a person means: by its id, or by an ending of just one id, such as its name. */
export function findStep<Step extends { id: string }>(given: string, steps: readonly Step[], what: string): Step {
  const exact = steps.find(({ id }) => id === given)
  if (exact) return exact
  const endings = [given, baseId(ROOT, given)]
  const matches = steps.filter(({ id }) => endings.some((ending) => `/${id}`.endsWith(`/${ending}`)))
  if (matches[0] && matches.length === 1) return matches[0]

  const ids = (some: readonly Step[]): string =>
    listOf(
      some.map(({ id }) => id),
      10,
    )
  if (matches[0]) throw new Refusal('unknown_step', `"${given}" could be ${ids(matches)}. Give the whole id.`)
  const choices = steps.length > 0 ? `Choose from: ${ids(steps)}.` : 'This run has none.'
  throw new Refusal('unknown_step', `"${given}" is not ${what}. ${choices}`)
}
