import type { Clock, Scope } from '../run/index.js'

interface Sleeper {
  due: number
  scope: Scope
  wake: () => void
}

/**
 * A clock that jumps to the next wake time whenever no step is working. So waits take no time, and still end in their
 * order, and after any real work that they race with.
 */
export class SkippingClock implements Clock {
  readonly patienceSeconds = 0.1
  private skippedMs = 0
  private readonly sleepers = new Set<Sleeper>()
  private timer?: NodeJS.Timeout

  now(): number {
    return Date.now() + this.skippedMs
  }

  wait(seconds: number, scope: Scope): Promise<void> {
    return new Promise((resolve, reject) => {
      const { signal } = scope
      signal.throwIfAborted()
      const end = (settle: () => void): void => {
        this.sleepers.delete(sleeper)
        signal.removeEventListener('abort', abort)
        scope.state = 'working'
        settle()
      }
      const abort = (): void => end(() => reject(signal.reason))
      const sleeper = { due: this.now() + seconds * 1000, scope, wake: () => end(resolve) }
      signal.addEventListener('abort', abort)
      scope.state = 'idle'
      this.sleepers.add(sleeper)
      this.timer ??= setInterval(() => this.wakeNext(), 1)
    })
  }

  private wakeNext(): void {
    const [next] = [...this.sleepers].sort((a, b) => a.due - b.due)
    if (!next) {
      clearInterval(this.timer)
      this.timer = undefined
    } else if (next.due <= this.now() || !next.scope.run.root.isWorking) {
      this.skippedMs += Math.max(0, next.due - this.now())
      next.wake()
    }
  }
}
