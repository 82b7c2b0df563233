// Turns what a flow does to its process, such as an uncaught exception, into an ending or a warning for its own run.
import { codeOf, messageOf, StepbookError } from '../errors.js'
import { frameIfAny, type HostOptions, type RunHandle } from '../run/index.js'

const STUCK = 'the flow is waiting for a promise that nothing will ever settle.'

/** What a process with many runs does about an error that belongs to none that is going. */
interface Strays {
  onException(error: unknown): void
  onRejection?(reason: unknown): void
}

export class FlowGuards {
  /** Aborting a run's controller fails it. */
  private readonly crashes = new Map<RunHandle, AbortController>()
  /** A handler may be attached later, as when a flow awaits a failed branch after another. */
  private readonly unhandled = new Map<Promise<unknown>, { run?: RunHandle; reason: unknown }>()

  /** Without `strays`, the process has one run, and every error is that run's. */
  constructor(private readonly strays?: Strays) {
    // Node ignores SIGXFSZ so that a write past the size limit throws, but write-file-atomic's handler undoes that.
    process.on('SIGXFSZ', () => undefined)
    process.on('unhandledRejection', (reason, promise) => this.onRejection(reason, promise))
    process.on('rejectionHandled', (promise) => this.unhandled.delete(promise))
    process.on('beforeExit', () => this.crashes.forEach(unstick))
    if (strays) process.on('uncaughtException', (error) => this.onSharedException(error, strays))
  }

  /** Watches the one run that is given these. */
  hostOptions(): Required<Pick<HostOptions, 'crash' | 'onOpen' | 'beforeEnd'>> {
    const crash = new AbortController()
    let run: RunHandle
    return {
      crash: crash.signal,
      onOpen: (opened) => {
        this.crashes.set((run = opened), crash)
        void opened.closed.then(() => this.crashes.delete(opened))
        if (!this.strays) process.on('uncaughtException', (error) => crash.abort(error))
      },
      beforeEnd: () => this.warnOfUnhandled(run),
    }
  }

  private onSharedException(error: unknown, strays: Strays): void {
    const run = frameIfAny()?.run
    if (!run || run.ending) return strays.onException(error)
    const crash = this.crashes.get(run)
    if (crash) crash.abort(error)
    else run.stop({ status: 'failed', error })
  }

  private onRejection(reason: unknown, promise: Promise<unknown>): void {
    const frame = frameIfAny()
    if (!this.strays) this.unhandled.set(promise, { reason })
    else if (!frame) this.strays.onRejection?.(reason)
    else if (this.crashes.has(frame.run)) this.unhandled.set(promise, { run: frame.run, reason })
    // A worker opens its runs itself, so this cannot wait for their ends.
    else warnOfRejection(frame, reason)
  }

  private warnOfUnhandled(ended: RunHandle): void {
    for (const [promise, { run = ended, reason }] of this.unhandled) {
      if (run !== ended) continue
      this.unhandled.delete(promise)
      warnOfRejection(run, reason)
    }
  }
}

/** A stop aborts whatever is in flight, and that is no fault of the flow's. */
function warnOfRejection(subject: Pick<RunHandle, 'warn'>, reason: unknown): void {
  if (codeOf(reason) === 'ABORT_ERR' || (reason instanceof DOMException && reason.name === 'AbortError')) return
  subject.warn('unhandled_rejection', `A promise was rejected, and nothing handled it: ${messageOf(reason)}`)
}

/** The event loop is empty. A step may be waiting only for its abort signal, which does not keep that alive. */
function unstick(crash: AbortController, run: RunHandle): void {
  const { isBusy, stepInFlight: step } = run.progress()
  if (!isBusy) return void setImmediate(() => crash.abort(new StepbookError('stuck', STUCK)))
  run.warnOnce('stuck_step', `Step ${step} is waiting for a promise that only a stop can still settle.`, step)
  setTimeout(() => undefined, 1000)
}
