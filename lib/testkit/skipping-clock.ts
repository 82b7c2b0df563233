import type { Clock } from '../run/index.js'

interface PendingWait {
  due: number
  isRunning: () => boolean
  wake: () => void
}

/**
 * A clock that jumps to the next wake time whenever no step is running. Waits take no time, but still end in order, and
 * after any real work that they race with.
 */
export class SkippingClock implements Clock {
  readonly patienceSeconds = 0.1
  private skippedMs = 0
  private readonly waits = new Set<PendingWait>()
  private timer?: NodeJS.Timeout

  now(): number {
    return Date.now() + this.skippedMs
  }

  wait(seconds: number, signal: AbortSignal, isRunning = (): boolean => false): Promise<void> {
    return new Promise((resolve, reject) => {
      signal.throwIfAborted()
      const end = (settle: () => void): void => {
        this.waits.delete(pending)
        signal.removeEventListener('abort', abort)
        settle()
      }
      const abort = (): void => end(() => reject(signal.reason))
      const pending = { due: this.now() + seconds * 1000, isRunning, wake: () => end(resolve) }
      signal.addEventListener('abort', abort)
      this.waits.add(pending)
      this.timer ??= setInterval(() => this.wakeNext(), 1)
    })
  }

  private wakeNext(): void {
    const [next] = [...this.waits].sort((a, b) => a.due - b.due)
    if (!next) {
      clearInterval(this.timer)
      this.timer = undefined
    } else if (next.due <= this.now() || !next.isRunning()) {
      this.skippedMs += Math.max(0, next.due - this.now())
      next.wake()
    }
  }
}
