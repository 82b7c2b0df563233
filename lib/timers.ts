import { runningNow } from './pauses.js'

const MAX_TIMEOUT_MS = 2 ** 31 - 1

/** The most that a timer which fires late waits for what arrived while the process could not see it. */
const CATCH_UP_MS = 1000

/**
 * `after` for a timeout, which must not blame work for a time when this process could not attend to it. A pause does
 * not count. And if it fires late for any reason, an exit or a reply that has arrived meanwhile is handled first.
 */
export function afterRunning(seconds: number, callback: () => void): () => void {
  const due = runningNow() + seconds * 1000
  const arm = (): (() => void) =>
    after((due - runningNow()) / 1000, () => {
      const late = Math.min(runningNow() - due, CATCH_UP_MS)
      cancel = after(late / 1000, () => (runningNow() < due ? (cancel = arm()) : callback()))
    })
  let cancel = arm()
  return () => cancel()
}

/** Calls back after this many seconds, even more than the 24 days that `setTimeout` takes. Gives a way to cancel. */
export function after(seconds: number, callback: () => void): () => void {
  const due = performance.now() + seconds * 1000
  const arm = (): NodeJS.Timeout => setTimeout(check, Math.min(Math.max(due - performance.now(), 0), MAX_TIMEOUT_MS))
  const check = (): void => {
    if (performance.now() >= due) callback()
    else timer = arm()
  }
  let timer = arm()
  return () => clearTimeout(timer)
}

/** Resolves after this many seconds, or rejects with the signal's reason. */
export function delay(seconds: number, signal: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted()
    const abort = (): void => {
      cancel()
      reject(signal.reason)
    }
    const cancel = after(seconds, () => {
      signal.removeEventListener('abort', abort)
      resolve()
    })
    signal.addEventListener('abort', abort, { once: true })
  })
}

/** Waits for some work, but no longer than this. Gives whether it ended in time. */
export function endsWithin(seconds: number, work: Promise<unknown>): Promise<boolean> {
  return new Promise((resolve) => {
    const cancel = after(seconds, () => resolve(false))
    const done = (): void => {
      cancel()
      resolve(true)
    }
    work.then(done, done)
  })
}

/** How a branch of a flow is stopped without an exception that it could catch. */
export function never(): Promise<never> {
  return new Promise(() => undefined)
}
