import type { Charge } from '../envelope.js'
import { messageOf } from '../errors.js'
import { parentId, REPORTED_LEVELS, type History, type LoadedRun, type PastStep } from '../run/index.js'

/** A step as reports show it, without its input and output. */
export interface StepNode {
  id: string
  name: string
  kind: string
  status: 'completed' | 'failed' | 'waiting' | 'running' | 'unfinished'
  started_at: string
  /** For how long it has run, over all of the run's processes. */
  seconds: number
  /** Its own and its children's. */
  spend: Charge
  error?: string
  /** What came of it, in its own words. */
  summary?: string
  children: StepNode[]
  /** How many steps are inside it, if it is too deep for them to be shown. */
  steps_left_out?: number
}

/** The steps inside one, or those of the whole run, in the order of their calls. */
export function treeOf(run: LoadedRun, parent: PastStep = run.history.root, level = 1): StepNode[] {
  return childrenOf(parent).map((step) => nodeOf(run, step, level))
}

/** A step with all that is inside it. */
export function nodeOf(run: LoadedRun, step: PastStep, level = 1): StepNode {
  const facts = summarizeStep(run, step)
  if (level < REPORTED_LEVELS || step.steps === 0) return { ...facts, children: treeOf(run, step, level + 1) }
  return { ...facts, children: [], steps_left_out: step.steps }
}

/** A step without its children. */
export function summarizeStep(run: LoadedRun, step: PastStep): Omit<StepNode, 'children'> {
  const { id, name, kind, result, seconds, spent } = step
  return {
    id,
    name,
    kind,
    status: stepStatus(run, step),
    started_at: new Date(startOf(run, step)).toJSON(),
    seconds: Math.round(seconds * 1000) / 1000,
    spend: spent,
    error: step.failed ? messageOf(run.read(result?.error)) : undefined,
    summary: result?.summary,
  }
}

/** A step's children, `onStop` handlers and recoveries among them, in the order of their calls. */
export function childrenOf({ children, auxiliarySteps }: PastStep): PastStep[] {
  return [...children, ...auxiliarySteps].sort((a, b) => a.calledAt - b.calledAt)
}

/** Whether a step is one of the items of a `mapSteps`, and not an iteration of a `repeatUntil`. */
export function isListItem({ kind, name }: Pick<PastStep, 'kind' | 'name'>): boolean {
  return kind === 'item' && name !== 'iteration'
}

/** Every step of a run, parents first. */
export function allSteps(parent: PastStep): PastStep[] {
  const all: PastStep[] = []
  const stack = childrenOf(parent).reverse()
  for (let step; (step = stack.pop()); all.push(step)) for (const child of childrenOf(step).reverse()) stack.push(child)
  return all
}

/** The unfinished step that was called last. */
export function currentStep({ root }: History): string | undefined {
  const unfinished = [...root.descendants(({ result }) => !result)].filter(
    ({ result, optional }) => !result && !optional,
  )
  return unfinished.sort((a, b) => a.calledAt - b.calledAt).at(-1)?.id
}

/** This step, or else its nearest ancestor that has a record. A step that the envelope rejected has none. */
export function nearestRecorded(history: History, id: string | undefined): string | undefined {
  return id ? (history.get(id)?.id ?? nearestRecorded(history, parentId(id))) : undefined
}

/**
 * When a step started. A `start` record is written after a short delay, and a quick step has none, so its result or its
 * first child may show an earlier time. A step that was reopened or forked may have neither record.
 */
export function startOf({ records, header }: LoadedRun, outermost: PastStep): number {
  let earliest = Infinity
  for (let step: PastStep | undefined = outermost; step; step = step.children[0]) {
    const { startedAt, result, calledAt } = step
    const own = result
      ? Math.min(startedAt ?? Infinity, Date.parse(result.at) - result.ms)
      : (startedAt ?? Date.parse((records[calledAt - 1] ?? header).at))
    earliest = Math.min(earliest, own)
  }
  return earliest
}

/** A step with no result is `running` only while its run is. */
export function stepStatus({ history, status }: LoadedRun, step: PastStep): StepNode['status'] {
  if (step.result) return step.failed ? 'failed' : 'completed'
  if (history.end?.waiting?.some(({ id }) => id === step.id)) return 'waiting'
  if (status !== 'running' || step.optional || step.hasLost) return 'unfinished'
  return step.isOpenQuestion || step.kind === 'receive' ? 'waiting' : 'running'
}
