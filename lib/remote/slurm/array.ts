// The login node's side of a sweep.
import { assertOwnedHere, readLazily } from '../../run/index.js'
import { delay } from '../../timers.js'
import { recordEnd } from '../box/ending.js'
import { launcherOf } from '../box/launcher.js'
import type { Address, Replies, Requests } from '../box/protocol.js'
import { standingOf } from '../box/standing.js'
import { settledStanding } from '../box/starting.js'
import { Stay } from '../box/stay.js'
import { isWaiting, Queue } from './queue.js'
import { largestArray, submit } from './submit.js'

const PAUSE_SECONDS = { first: 0.25, longest: 5 }
const GOES_ON = ['not_started', 'crashed', 'failed', 'interrupted']

/** Submits, as one array, those of these runs that have stopped and need nobody's word to go on. */
export async function submitArray(request: Requests['submit']): Promise<Replies['submit']> {
  const { slurm: settings, title, seconds, env, atOnce } = request
  const due: Stay[] = []
  for (const stay of claimAll(request.stays)) {
    if (stay.read().isReleased || !GOES_ON.includes((await settledStanding(stay)).status)) continue
    assertOwnedHere(await readLazily(stay.folder), stay.folder)
    due.push(stay)
  }
  const order = { deadline: new Date(Date.now() + seconds * 1000).toISOString(), revisions: { answers: {} } }
  const size = await largestArray()
  const arrays: Replies['submit']['arrays'] = []
  for (let first = 0; first < due.length; first += size) {
    const stays = due.slice(first, first + size)
    arrays.push({ id: await submit(stays, { settings, order, env, title, array: { atOnce } }), tasks: stays.length })
  }
  return { arrays, deadline: order.deadline }
}

/** Yields each run whenever its status has changed. It has stopped, for the last time here, once its job has ended. */
export async function* survey(addresses: Address[], signal: AbortSignal): AsyncGenerator<Replies['survey']> {
  const going = new Map<Stay, boolean | undefined>(claimAll(addresses).map((stay) => [stay, undefined]))
  for (let pause = PAUSE_SECONDS.first; ; pause = Math.min(pause * 1.1, PAUSE_SECONDS.longest)) {
    for (const [stay, waited] of going) {
      const isActive = await launcherOf(stay).isActive(stay)
      const standing = await standingOf(stay)
      const hasStopped = !isActive && standing.status !== 'running'
      const waits = isWaiting(standing.job)
      if (hasStopped) going.delete(stay)
      else if (standing.status !== 'running' || waits === waited) continue
      else going.set(stay, waits)
      // At home, a journal with no end would say that the run had crashed.
      if (standing.status === 'not_started' && standing.reason && !stay.read().isReleased) {
        await recordEnd(stay, standing.reason)
      }
      yield { id: stay.id, standing }
    }
    if (going.size === 0) return
    await delay(pause, signal)
  }
}

function claimAll(addresses: Address[]): Stay[] {
  const queue = new Queue()
  return addresses.map((address) => Stay.claimed(address, queue))
}
