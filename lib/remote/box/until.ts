import { setTimeout as sleep } from 'node:timers/promises'

const FIRST_PAUSE_MS = 20
const LONGEST_PAUSE_MS = 500

/** Waits for something that another process brings about, but no longer than this. Gives whether it came. */
export async function until(holds: () => boolean | Promise<boolean>, seconds = Infinity): Promise<boolean> {
  const giveUpAt = performance.now() + seconds * 1000
  for (let pause = FIRST_PAUSE_MS; !(await holds()); pause = Math.min(pause * 1.2, LONGEST_PAUSE_MS)) {
    if (performance.now() >= giveUpAt) return false
    await sleep(pause)
  }
  return true
}
