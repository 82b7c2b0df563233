import { runningNow } from './pauses.js'

const MAX_TIMEOUT_MS = 2 ** 31 - 1

/** The longest that a late timer waits for pending events to be handled before it calls back. */
const CATCH_UP_MS = 1000

/**
 * Like `after`, for timeouts. Time during which this process was suspended does not count. If the timer fires late for
 * any reason, an exit or a reply that has arrived meanwhile is handled first.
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

/** Like `setTimeout`, in seconds, and without its limit of 24 days. Returns a function that cancels it. */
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

/** Waits up to `seconds` for `work` to settle. Returns whether it settled in time. */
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

/** Never settles. Awaiting it stops a branch of a flow without an exception that the flow could catch. */
export function never(): Promise<never> {
  return new Promise(() => undefined)
}
