// Whether a run needs a worker, and when. All of it follows from the journal and the inbox.
import { sha256 } from '../formats/digest.js'
import type { EndEntry, InboxItem, JournalRecord, WarnEntry } from '../run/index.js'

/** A run is left as failed once its process has died this many times with no step finished in between. */
export const MAX_CRASHES = 5
const FIRST_BACKOFF_MS = 500

export const CRASHED: WarnEntry = {
  type: 'warn',
  code: 'crashed',
  message: "A worker found that the run's process had died.",
}

/** When a run that has ended is due, in milliseconds. Only one that is waiting ever is, unless it is to be cancelled. */
export function dueAt({ status, waiting = [], wakes_at }: EndEntry, unread: readonly InboxItem[]): number | 'never' {
  if (status === 'completed' || status === 'cancelled') return 'never'
  if (unread.some(({ type }) => type === 'cancel')) return 0
  if (status !== 'waiting') return 'never'
  const isAwaited = (item: InboxItem): boolean =>
    waiting.some(({ id, kind, name }) =>
      item.type === 'message' ? name === item.name : item.type === 'answer' && kind === 'question' && id === item.step,
    )
  if (unread.some(isAwaited)) return 0
  return wakes_at === undefined ? 'never' : Date.parse(wakes_at)
}

/** Whether the run's last process has died, and no worker has recorded that yet. */
export function hasNewCrash(records: readonly JournalRecord[]): boolean {
  const last = records.findLast((record) => isCrash(record) || ['run', 'resume', 'end'].includes(record.type))
  return last?.type === 'run' || last?.type === 'resume'
}

/** The times of the crashes that workers have recorded since the run last finished a step, or ended. */
export function crashTimes(records: readonly JournalRecord[], latestResult: number): number[] {
  const since = Math.max(latestResult, records.findLast(({ type }) => type === 'end')?.seq ?? 0)
  return records.filter((record) => record.seq > since && isCrash(record)).map(({ at }) => Date.parse(at))
}

/** When a run is resumed after these crashes: at once after the first, and then after twice as long each time. */
export function backoffUntil(crashes: readonly number[], runId: string): number {
  // Runs that died together come back apart, so that one which kills its process does not take the others with it.
  const spread = 1 + parseInt(sha256(`${runId} ${crashes.length}`).slice(0, 4), 16) / 0x10000
  return crashes.length < 2
    ? 0
    : Math.round((crashes.at(-1) ?? 0) + FIRST_BACKOFF_MS * 2 ** (crashes.length - 2) * spread)
}

function isCrash({ type, code }: JournalRecord): boolean {
  return type === 'warn' && code === CRASHED.code
}
