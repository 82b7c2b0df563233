// What a run waits for. One that has ended as `waiting` has a list of that, and any other has only its open steps.
import { isFinal, type History, type LoadedRun, type PastStep } from '../run/index.js'
import type { Receiver } from './api-types.js'

/** For each name, the latest step that waits for it. An earlier one may have lost a race. */
export function receiversOf({ history, status }: Pick<LoadedRun, 'history' | 'status'>): Receiver[] {
  if (isFinal(status) || ['failed', 'aborted', 'remote'].includes(status)) return []
  const receivers =
    history.end?.waiting?.flatMap(({ id, name, wakes_at }) =>
      name === undefined ? [] : { step: id, name, wakes_at },
    ) ??
    openSteps(history).flatMap((step) =>
      step.kind === 'receive' ? { step: step.id, name: step.name, wakes_at: deadlineOf(step) } : [],
    )
  return [...new Map(receivers.map((receiver) => [receiver.name, receiver])).values()]
}

/** When a running run next moves by itself, if all of its open steps are waiting. */
export function wakeTimeOf(history: History): string | undefined {
  const open = openSteps(history)
  const parents = new Set(open.map(({ parent }) => parent))
  const innermost = open.filter((step) => !parents.has(step))
  if (!innermost.every(({ kind }) => ['sleep', 'receive', 'ask'].includes(kind))) return undefined
  return innermost.flatMap((step) => deadlineOf(step) ?? []).sort()[0]
}

function openSteps({ root }: History): PastStep[] {
  return [...root.descendants(({ result }) => !result)].filter(
    ({ result, mayBeSkipped, hasLost }) => !result && !mayBeSkipped && !hasLost,
  )
}

export function deadlineOf({ call }: PastStep): string | undefined {
  return typeof call?.wakes_at === 'string' ? call.wakes_at : undefined
}
