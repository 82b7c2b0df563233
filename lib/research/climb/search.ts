// The loop of experiments. They may overlap, but each begins from a history that their timing cannot change, and they are
// judged in the order of their numbers. So a run that is killed resumes to the history that it would have had.
import { step, StepbookError } from '../../index.js'
import { experiment, limitsOf, type Earlier } from './experiment.js'
import type { Baseline, Experiment, StoppedBy } from './records.js'
import { bestOf, whyStop } from './rules.js'
import { POLICIES, treeOf } from './select.js'
import type { Climb } from './trials.js'

/** Calls `onProgress` after each experiment, and returns why the search ended. */
export async function search(climb: Climb, baseline: Baseline, onProgress: () => Promise<unknown>): Promise<StoppedBy> {
  const { options, harness, environment } = climb
  const { parallel = 1, experiments } = options
  const parents: number[] = []
  const inFlight: Earlier[] = []
  let history: readonly Experiment[] = []

  for (;;) {
    const reason = whyStop({ ...options, direction: harness.direction }, bestOf(baseline, history), history)
    while (!reason && inFlight.length < parallel && parents.length < experiments) {
      await environment?.refresh()
      const parent = await parentFor(climb, baseline, history, parents)
      const number = parents.push(parent)
      inFlight.push(
        experiment({ ...climb, slot: (number - 1) % parallel }, { number, parent, baseline, history }, [...inFlight]),
      )
    }
    const next = inFlight.shift()
    if (!next) return reason ?? 'experiments'
    history = await Promise.race([next.history, ...inFlight.map(({ result }) => failureOf(result))])
    await next.result.catch(async (limitsSpent: unknown) => {
      // A later experiment may need no more than its verdict.
      await inFlight.at(-1)?.history
      throw limitsSpent
    })
    await onProgress()
  }
}

async function parentFor(
  { options: { select = 'greedy' }, harness }: Climb,
  baseline: Baseline,
  history: readonly Experiment[],
  parents: readonly number[],
): Promise<number> {
  const tree = treeOf(baseline, history, parents, harness.direction)
  if (typeof select === 'string') return POLICIES[select](tree)
  return step('select', async () => {
    const chosen = await select(tree)
    const numbers = tree.nodes.map(({ number }) => number)
    if (numbers.includes(chosen)) return chosen
    throw new StepbookError(
      'bad_option',
      `select returned ${String(chosen)}, but must return one of ${numbers.join(', ')}.`,
    )
  })
}

/** Rejects as soon as an experiment ends the run. One that has only spent the limits lets the others finish. */
function failureOf(result: Promise<Experiment>): Promise<never> {
  return new Promise((_resolve, reject) => void result.catch((error: unknown) => limitsOf(error) ?? reject(error)))
}
