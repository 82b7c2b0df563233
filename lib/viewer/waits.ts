// What a run waits for. One that has ended as `waiting` has a list of that, and any other has only its open steps.
import { isFinal, type History, type InboxItem, type LoadedRun, type PastStep } from '../run/index.js'
import type { InboxView, Receiver } from './list-types.js'

type RunState = Pick<LoadedRun, 'history' | 'status'>

export function inboxView(run: RunState, items: InboxItem[]): InboxView {
  // An item is removed only some time after the journal has it.
  const unread = items.filter(({ id }) => !run.history.messageIds.has(id))
  return {
    receivers: receiversOf(run),
    messages: unread.flatMap((item) => (item.type === 'message' ? item.name : [])),
    answers: unread.flatMap((item) => (item.type === 'answer' ? item.step : [])),
    is_stopping: run.status === 'running' && unread.some(({ type }) => type === 'interrupt' || type === 'cancel'),
  }
}

/** For each name, the latest step that waits for it. An earlier one may have lost a race. */
export function receiversOf({ history, status }: RunState): Receiver[] {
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

function deadlineOf({ call }: PastStep): string | undefined {
  return typeof call?.wakes_at === 'string' ? call.wakes_at : undefined
}
