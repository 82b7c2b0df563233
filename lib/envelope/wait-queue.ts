/** The calls that wait for room in one budget. Only the first is woken, so a settlement costs the same for any number. */
export type WaitQueue = Set<QueuePosition>

/** Wakes the first call in the queue, to check for room again. */
export function wakeFirst(queue: WaitQueue): void {
  queue.values().next().value?.wake?.()
}

/** One call's position in a wait queue. It keeps the position until it leaves, which wakes the next call. */
export class QueuePosition {
  wake?: () => void
  private queue?: WaitQueue

  /** Resolves when this call is first in the queue, and there may be room. */
  wait(queue: WaitQueue, signal: AbortSignal): Promise<void> {
    if (queue !== this.queue) this.leave()
    this.queue = queue.add(this)
    return new Promise((resolve, reject) => {
      signal.throwIfAborted()
      const abort = (): void => reject(signal.reason)
      signal.addEventListener('abort', abort, { once: true })
      this.wake = () => {
        signal.removeEventListener('abort', abort)
        resolve()
      }
    })
  }

  leave(): void {
    if (this.queue?.delete(this)) wakeFirst(this.queue)
    this.queue = undefined
  }
}
