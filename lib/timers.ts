const LONGEST_TIMEOUT_MS = 2 ** 31 - 1

/** How often a process notes that it is running, while pauses are watched for. */
const PULSE_MS = 100
/** The most that a timer which fires late waits for what arrived while the process could not see it. */
const CATCH_UP_MS = 1000

let pausedMs = 0
let watchers = 0
let stopWatching: (() => void) | undefined

/** Like `performance.now()`, less the time for which the process has been stopped while that was watched for. */
export function runningNow(): number {
  return performance.now() - pausedMs
}

/** Watches for pauses until the returned function is called. A pause is a gap in the pulse that ends with SIGCONT. */
export function watchPauses(): () => void {
  if (watchers++ === 0) {
    let pulses = { previous: performance.now(), latest: performance.now() }
    const pulse = setInterval(() => (pulses = { previous: pulses.latest, latest: performance.now() }), PULSE_MS).unref()
    const onContinue = (): void => {
      // The overdue pulse may have come just before the signal.
      const now = performance.now()
      pausedMs += Math.max(0, Math.max(now - pulses.latest, pulses.latest - pulses.previous) - PULSE_MS)
      pulses = { previous: now, latest: now }
    }
    process.on('SIGCONT', onContinue)
    stopWatching = () => {
      clearInterval(pulse)
      process.off('SIGCONT', onContinue)
    }
  }
  return () => void (--watchers === 0 && stopWatching?.())
}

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
