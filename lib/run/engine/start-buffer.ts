import type { StartEntry } from '../state/index.js'
import type { Scope } from './scope.js'

/** A step that ends sooner than this usually needs no `start` record. */
const QUICK_MS = 50

interface Unwritten {
  entry: () => StartEntry
  since: number
  /** Calls that were made with no `await` between them share a burst. */
  burst: number
}

/**
 * Holds back `start` records, since a quick step needs none, while keeping what replay relies on: steps enter the
 * journal in the order of their calls, and before any result that came after their call.
 */
export class StartBuffer {
  private readonly unwritten = new Map<Scope, Unwritten>()
  private burst = 0
  private inBurst = false
  private timer?: NodeJS.Timeout

  constructor(
    private readonly record: (scope: Scope, entry: StartEntry) => void,
    /** False during a replay, which writes nothing. */
    private readonly mayWrite: () => boolean,
  ) {}

  add(scope: Scope, entry: () => StartEntry): void {
    if (!this.inBurst) {
      this.inBurst = true
      this.burst++
      void Promise.resolve().then(() => (this.inBurst = false))
    }
    this.unwritten.set(scope, { entry, since: performance.now(), burst: this.burst })
    this.timer ??= setTimeout(() => this.writeSlow(), QUICK_MS).unref()
  }

  /** Writes this step's start now, after those of earlier calls. */
  write(scope: Scope): void {
    this.writeWhile(() => this.unwritten.has(scope))
  }

  /**
   * Writes the starts that must come before this step's result. Later calls of its own burst can wait, as a replay
   * makes them at the same instant. Before a failure nothing waits, since a resume asks what began after one.
   */
  writeUpTo(scope: Scope, isFailure: boolean): void {
    const own = this.unwritten.get(scope)
    if (!own) return this.writeAll()
    this.writeWhile((other) => other !== scope)
    if (this.unwritten.size > 1 && (isFailure || own.burst !== this.burst)) this.writeAll()
    this.unwritten.delete(scope)
  }

  writeAll(): void {
    this.writeWhile(() => true)
  }

  /** For a run that will write nothing. The timer would run for as long as the process, and keep the run in memory. */
  discard(): void {
    clearTimeout(this.timer)
  }

  private writeSlow(): void {
    if (this.mayWrite()) this.writeWhile((_, { since }) => performance.now() - since >= QUICK_MS - 2)
    this.timer = this.unwritten.size > 0 ? this.timer?.refresh() : undefined
  }

  private writeWhile(test: (scope: Scope, unwritten: Unwritten) => boolean): void {
    for (const [scope, unwritten] of this.unwritten) {
      if (!test(scope, unwritten)) return
      this.unwritten.delete(scope)
      this.record(scope, unwritten.entry())
    }
  }
}
