// The calls that a sweep makes to a cluster's login node.
import { Refusal } from '../../errors.js'
import { assertOwnedHere, readLazily } from '../../run/index.js'
import { delay } from '../../timers.js'
import { isQueued, launcherOf, schedulerOf } from '../backends/index.js'
import { recordEnd, RemoteRunDir, remoteStateOf, settledStateOf, type Address } from '../host/index.js'
import type { Replies, Requests } from './protocol.js'

const PAUSE_SECONDS = { first: 0.25, longest: 5 }
const RESUMABLE = ['not_started', 'crashed', 'failed', 'interrupted']

/** Submits, as an array, those of these runs that have stopped and can resume without a person's decision. */
export async function submitArray(request: Requests['submit']): Promise<Replies['submit']> {
  const { title, seconds, env, atOnce } = request
  const scheduler = schedulerOf(request)
  if (!scheduler) throw new Refusal('not_a_cluster', 'a job array needs a scheduler, and this target has none.')
  const due: RemoteRunDir[] = []
  for (const runDir of request.stays.map((address) => RemoteRunDir.claim(address))) {
    if (runDir.read().isReleased || !RESUMABLE.includes((await settledStateOf(runDir, launcherOf(runDir))).status))
      continue
    assertOwnedHere(await readLazily(runDir.folder), runDir.folder)
    due.push(runDir)
  }
  const config = { deadline: new Date(Date.now() + seconds * 1000).toISOString(), revisions: { answers: {} } }
  const arrays = await scheduler.submitArray(due, { config, env, title, atOnce })
  return { arrays, deadline: config.deadline }
}

/** Yields each run whenever its status has changed, and for the last time once its job has ended. */
export async function* survey(addresses: Address[], signal: AbortSignal): AsyncGenerator<Replies['survey']> {
  const going = new Map<RemoteRunDir, boolean | undefined>(
    addresses.map((address) => [RemoteRunDir.claim(address), undefined]),
  )
  for (let pause = PAUSE_SECONDS.first; ; pause = Math.min(pause * 1.1, PAUSE_SECONDS.longest)) {
    for (const [runDir, waited] of going) {
      const launcher = launcherOf(runDir)
      const isActive = await launcher.isActive(runDir)
      const state = await remoteStateOf(runDir, launcher)
      const hasStopped = !isActive && state.status !== 'running'
      const waits = isQueued(state.job)
      if (hasStopped) going.delete(runDir)
      else if (state.status !== 'running' || waits === waited) continue
      else going.set(runDir, waits)
      // Once fetched, a journal with no end would look like a crash.
      if (state.status === 'not_started' && state.reason && !runDir.read().isReleased) {
        await recordEnd(runDir, state.reason)
      }
      yield { id: runDir.id, standing: state }
    }
    if (going.size === 0) return
    await delay(pause, signal)
  }
}
