import { setTimeout as sleep } from 'node:timers/promises'

const FIRST_PAUSE_MS = 20
const LONGEST_PAUSE_MS = 500

/** Polls until a condition holds, or the time is up. Returns whether it held. */
export async function until(holds: () => boolean | Promise<boolean>, seconds = Infinity): Promise<boolean> {
  const giveUpAt = performance.now() + seconds * 1000
  for (let pause = FIRST_PAUSE_MS; !(await holds()); pause = Math.min(pause * 1.2, LONGEST_PAUSE_MS)) {
    if (performance.now() >= giveUpAt) return false
    await sleep(pause)
  }
  return true
}
