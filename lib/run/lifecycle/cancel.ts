import path from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { codeOf, messageOf, Refusal } from '../../errors.js'
import { isFinal, latestSettings, type WarnEntry } from '../state/index.js'
import { type RunStore, type Status, type StoreOptions } from '../store/index.js'
import { resultOf, type RunResult } from './drive.js'
import { CANCELLED, unreadWarnings } from './inbox.js'
import { endWithoutFlow, openRun, type Opening, type StoredRun } from './open-run.js'
import { planResume } from './resume.js'
import { assertReachable, stamp, storeWithRun } from './send.js'

/** How long a run's owner is given to act on the request before this returns. */
const PATIENCE_MS = 10_000

/**
 * Runs a run's `onStop` handlers, and ends it as `cancelled` for good. Resolves with its status, which is `cancelled`
 * unless it has just completed, or unless the handlers are in a program that has yet to resume it, such as a worker.
 */
export async function cancelRun(id: string, options: StoreOptions = {}): Promise<Status> {
  const store = await storeWithRun('cancelRun', { id, options })
  if ((await store.statusOf(id)) === 'cancelled') return 'cancelled'
  await assertReachable(store, id)
  await store.inboxOf(id).add({ type: 'cancel', ...stamp() })

  for (const deadline = performance.now() + PATIENCE_MS; ; await sleep(50)) {
    const status = await store.statusOf(id)
    if (isFinal(status) || performance.now() > deadline) return status
    if (status === 'running') continue
    try {
      return (await cancelStopped(store, id)).status
    } catch (error) {
      if (codeOf(error) === 'needs_flow') return status
      if (codeOf(error) !== 'locked') throw error
    }
  }
}

function cancelStopped(store: RunStore, id: string): Promise<RunResult> {
  return openRun({ store, id }, {}, {}, async (stored): Promise<Opening | RunResult> => {
    const { end } = stored.history
    if (end && isFinal(end.status)) return resultOf(id, end, stored.values)
    // The handlers of a run that was interrupted or aborted have run, and a failure runs none.
    if (end && (end.status !== 'waiting' || end.stop_handlers === 0)) return endAsCancelled(stored, [])

    if (!path.isAbsolute(latestSettings(stored.records).flow))
      throw new Refusal('needs_flow', `run ${id} was started by a program.`)
    return planResume(stored, undefined, {}, {}).catch((error: unknown) => {
      if (codeOf(error) !== 'bad_flow' && codeOf(error) !== 'bad_workspace') throw error
      const message = `Any onStop handlers were not run: ${messageOf(error)}`
      return endAsCancelled(stored, [{ type: 'warn', code: 'handlers_not_run', message }])
    })
  })
}

async function endAsCancelled(stored: StoredRun, warnings: WarnEntry[]): Promise<RunResult> {
  const { mailbox } = stored
  const result = await endWithoutFlow(stored, CANCELLED, [...warnings, ...unreadWarnings(mailbox.unread)])
  for (const item of mailbox.unread) if (item.type === 'cancel') mailbox.discard(item)
  return result
}
