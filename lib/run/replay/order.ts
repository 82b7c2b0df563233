import type { History, PastStep } from '../state/index.js'

/** How long the runner waits for flow code that is busy outside any step. */
const PATIENCE_SECONDS = 1

/** A point in the recorded order: the call of a step, or its result. */
interface Event {
  seq: number
  step: PastStep
  isResult: boolean
}

interface ReplayListener {
  /** Whether a finished step's body runs again, and so will ask for its children. */
  isRerun(step: PastStep): boolean
  /** No recorded event is left. New steps start once this has resolved. */
  onDrained(): Promise<void>
  /** A result is served after one that followed it in the journal. */
  onOutOfOrder(step: PastStep): void
}

/**
 * Releases recorded results in journal order, one in each turn of the event loop, as the first run did. A result is
 * also held back until the calls that the journal shows before it have been made.
 */
export class Replay {
  isDrained = false
  /** How many recorded results have been returned. */
  served = 0
  private readonly queue: Event[] = []
  private head = 0
  private readonly called = new Set<PastStep>()
  /** Callers that wait for a recorded result. */
  private readonly callers = new Map<PastStep, () => void>()
  /** Results that the queue has gone past, and those of them that have been asked for since. */
  private readonly skipped = new Set<PastStep>()
  private readonly late: PastStep[] = []
  /** Names whose callers did not come. Waiting for every repeat of a removed step would take a second each. */
  private readonly absent = new Set<string>()
  private latestServed = 0
  private readonly untilStalled: (() => void)[] = []
  private readonly untilDrained: (() => void)[] = []
  private draining?: Promise<void>
  private scheduled = false
  private patience?: NodeJS.Timeout
  private stopped = false

  constructor(
    history: History,
    private readonly listener: ReplayListener,
  ) {
    const runs = (step: PastStep): boolean => !step.result || listener.isRerun(step)
    for (const step of history.root.descendants(runs)) {
      if (step.mayBeSkipped) continue
      if (step.calledAt !== step.result?.seq) this.queue.push({ seq: step.calledAt, step, isResult: false })
      if (step.result) this.queue.push({ seq: step.result.seq, step, isResult: true })
    }
    this.queue.sort((a, b) => a.seq - b.seq)
  }

  /** Advances as far as it can before the flow is called: all the way, if nothing is recorded. */
  async begin(): Promise<void> {
    this.advance()
    await this.draining
  }

  /** Notes that the flow has called this step. */
  noteCall(step: PastStep): void {
    this.called.add(step)
    this.absent.delete(step.name)
    this.schedule()
  }

  /** Resolves when it is this step's turn to return its recorded result. */
  turnOf(step: PastStep): Promise<void> {
    if (this.draining || step.mayBeSkipped || this.skipped.has(step)) this.late.push(step)
    this.schedule()
    return new Promise((resolve) => this.callers.set(step, resolve))
  }

  /** Resolves once no recorded event is left. */
  drained(): Promise<void> {
    return this.waitIn(this.untilDrained)
  }

  /** Resolves once the replay can get no further with the calls that it has had. */
  stalled(): Promise<void> {
    return this.waitIn(this.untilStalled)
  }

  /** Finished steps that the flow has not asked for. */
  unasked(): PastStep[] {
    return this.queue.filter(({ step, isResult }) => isResult && !this.called.has(step)).map(({ step }) => step)
  }

  /** The same, with those that were left unfinished. */
  uncalled(): PastStep[] {
    return [...new Set(this.queue.map(({ step }) => step))].filter((step) => !this.called.has(step))
  }

  /** Releases nothing more. */
  stop(): void {
    this.stopped = true
    clearTimeout(this.patience)
  }

  private waitIn(list: (() => void)[]): Promise<void> {
    if (this.isDrained) return Promise.resolve()
    this.schedule()
    return new Promise((resolve) => list.push(resolve))
  }

  private schedule(): void {
    if (this.scheduled) return
    this.scheduled = true
    setImmediate(() => {
      this.scheduled = false
      this.advance()
    })
  }

  private advance(): void {
    if (this.stopped) return
    const late = this.late.sort((a, b) => seqOf(b) - seqOf(a)).pop()
    if (late) return this.serve(late)

    for (let event; (event = this.queue[this.head]);) {
      const isCalled = this.isReady(event)
      if (!isCalled && !(this.isAwaited && this.absent.has(event.step.name))) return this.waitForCaller()
      this.pass(event)
      if (isCalled && event.isResult) return this.serve(event.step)
    }
    // A call that matched no record may yet stop the run, and must do so before anything new is written.
    if (this.untilStalled.length > 0) return this.releaseStalled()
    this.draining ??= this.listener.onDrained().then(() => {
      this.isDrained = true
      for (const resume of this.untilDrained.splice(0)) resume()
    })
  }

  private isReady({ step, isResult }: Event): boolean {
    return (isResult ? this.callers : this.called).has(step)
  }

  private get isAwaited(): boolean {
    return this.callers.size + this.untilDrained.length + this.untilStalled.length > 0
  }

  private pass({ step, isResult }: Event): void {
    if (isResult && !this.callers.has(step)) this.skipped.add(step)
    this.head++
    clearTimeout(this.patience)
    this.patience = undefined
  }

  private serve(step: PastStep): void {
    if (!step.mayBeSkipped) {
      if (seqOf(step) < this.latestServed) this.listener.onOutOfOrder(step)
      this.latestServed = Math.max(this.latestServed, seqOf(step))
    }
    this.callers.get(step)?.()
    this.callers.delete(step)
    this.served++
    this.schedule()
  }

  private waitForCaller(): void {
    if (!this.isAwaited) return
    this.patience ??= setTimeout(() => {
      const { head } = this
      this.patience = undefined
      this.releaseStalled()
      // Those calls take their places first, and one of them may be the caller that is missing.
      setImmediate(() => this.head === head && this.skipAhead())
    }, PATIENCE_SECONDS * 1000)
  }

  private releaseStalled(): void {
    for (const resume of this.untilStalled.splice(0)) resume()
    this.schedule()
  }

  private skipAhead(): void {
    for (let event; this.isAwaited && (event = this.queue[this.head]) && !this.isReady(event);) {
      this.absent.add(event.step.name)
      this.pass(event)
    }
    this.schedule()
  }
}

function seqOf(step: PastStep): number {
  return step.result?.seq ?? 0
}
