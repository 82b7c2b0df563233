import fs from 'node:fs'
import { constants } from 'node:os'
import { codeOf, messageOf, StepbookError } from '../errors.js'
import type { RunHandle } from '../run/index.js'
import { exitNow } from './screen.js'

const STUCK = 'the flow is waiting for a promise that nothing will ever settle.'

/** Turns process events, such as signals and uncaught exceptions, into an ending for the run. */
export class ProcessGuards {
  /** The exit code for the signal that was received, if any. */
  signalCode?: number

  private readonly interruption = new AbortController()
  private readonly crash = new AbortController()
  private readonly unhandled = new Map<Promise<unknown>, unknown>()
  private isWatching = false

  constructor() {
    for (const name of ['SIGINT', 'SIGTERM'] as const) process.on(name, () => this.onSignal(name))
    // Node resets the SIGHUP disposition that nohup sets. A run whose output goes to a file has no terminal to lose.
    process.on('SIGHUP', () => fs.fstatSync(2).isFile() || this.onSignal('SIGHUP'))
    // Node ignores SIGXFSZ so that a write past the size limit throws, but write-file-atomic's handler undoes that.
    process.on('SIGXFSZ', () => undefined)
    // A handler may be attached later, as when a flow awaits a failed branch after another.
    process.on('unhandledRejection', (reason, promise) => this.unhandled.set(promise, reason))
    process.on('rejectionHandled', (promise) => this.unhandled.delete(promise))
  }

  get signals(): { signal: AbortSignal; crash: AbortSignal } {
    return { signal: this.interruption.signal, crash: this.crash.signal }
  }

  watch(run: RunHandle): void {
    this.isWatching = true
    process.on('uncaughtException', (error) => this.crash.abort(error))
    process.on('beforeExit', () => {
      // A step may be waiting only for its abort signal, which does not keep Node's event loop alive.
      const { isBusy, stepInFlight: step } = run.progress()
      if (!isBusy) return void setImmediate(() => this.crash.abort(new StepbookError('stuck', STUCK)))
      run.warnOnce('stuck_step', `Step ${step} is waiting for a promise that only a stop can still settle.`, step)
      setTimeout(() => undefined, 1000)
    })
  }

  warnOfUnhandled(run: RunHandle): void {
    for (const reason of this.unhandled.values()) {
      if (reason === run.signal.reason || codeOf(reason) === 'ABORT_ERR') continue
      run.warn('unhandled_rejection', `A promise was rejected, and nothing handled it: ${messageOf(reason)}`)
    }
  }

  private onSignal(name: NodeJS.Signals): void {
    const isUrgent = this.signalCode !== undefined || !this.isWatching
    this.signalCode = 128 + constants.signals[name]
    if (isUrgent) {
      process.exitCode = this.signalCode
      exitNow()
    }
    this.interruption.abort(name)
  }
}
