const LONGEST_TIMEOUT_MS = 2 ** 31 - 1

/** Calls back after this many seconds, even more than the 24 days that `setTimeout` takes. Gives a way to cancel. */
export function after(seconds: number, callback: () => void): () => void {
  const due = performance.now() + seconds * 1000
  const arm = (): NodeJS.Timeout =>
    setTimeout(check, Math.min(Math.max(due - performance.now(), 0), LONGEST_TIMEOUT_MS))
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
