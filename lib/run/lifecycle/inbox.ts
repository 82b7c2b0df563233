// What an inbox does to a run as a whole. Its messages and answers go to steps: see engine/suspended-steps.ts.
import { messageOf } from '../../errors.js'
import { listOf } from '../../formats/phrases.js'
import type { Run } from '../engine/index.js'
import type { WarnEntry } from '../state/index.js'
import type { InboxItem } from '../store/index.js'

export const CANCELLED = { status: 'cancelled', reason: 'it was cancelled on request' } as const

/** Acts on the inbox until the run stops. Returns whether the run is already to be cancelled. */
export function listenToInbox(run: Run): boolean {
  const { mailbox } = run
  const has = (type: InboxItem['type']): boolean => mailbox.unread.some((item) => item.type === type)
  const act = (): void => {
    // The replay comes first, since that is how the flow registers its `onStop` handlers. No new step runs before this.
    if (has('cancel')) void run.replay.drained().then(() => run.stop(CANCELLED))
    else if (has('interrupt')) run.stop({ status: 'interrupted', reason: 'a person interrupted it' })
    run.suspended.schedule()
  }
  mailbox.listen(act, (error) => run.refuse(error), run.signal)
  act()
  return has('cancel')
}

/** For a run that ends for good: warns of what it never read. A message stays in the inbox, for a person to find. */
export async function settleInbox(run: Run): Promise<void> {
  const { mailbox } = run
  await mailbox.read().catch((error: unknown) => run.warnOnce('unread_messages', messageOf(error)))
  const unread = mailbox.unread
  for (const item of unread) {
    if (item.type === 'message') mailbox.take(item)
    else if (item.type !== 'answer') mailbox.discard(item)
    else run.skip(item, 'late_answer', `The answer to ${item.step} was not used: the question was no longer open.`)
  }
  for (const warning of unreadWarnings(unread)) run.warn(warning.code, warning.message)
}

export function unreadWarnings(unread: readonly InboxItem[]): WarnEntry[] {
  const names = unread.flatMap((item) => (item.type === 'message' ? item.name : []))
  const what = names.length === 1 ? 'a message' : `${names.length} messages`
  const message = `The run has ended with ${what} unread, named ${listOf([...new Set(names)])}. See its inbox.`
  return names.length > 0 ? [{ type: 'warn', code: 'unread_messages', message }] : []
}
