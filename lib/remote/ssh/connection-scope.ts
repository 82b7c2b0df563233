import { setMaxListeners } from 'node:events'
import { StepbookError } from '../../errors.js'

/** What the sockets, timers and commands of one connection belong to: when any of them is lost, all of them end. */
export class ConnectionScope {
  private readonly controller = new AbortController()
  /** Aborts when the link is gone, with an `unreachable` error as its reason. */
  readonly signal: AbortSignal = this.controller.signal

  constructor(label: string, outer?: AbortSignal) {
    setMaxListeners(0, this.signal)
    const interrupt = (): void => this.close(`The connection to ${label} was interrupted.`, outer?.reason)
    if (outer?.aborted) interrupt()
    outer?.addEventListener('abort', interrupt)
    this.onClose(() => outer?.removeEventListener('abort', interrupt))
  }

  /** Only the first reason counts. */
  close(message: string, cause?: unknown): void {
    this.controller.abort(new StepbookError('unreachable', message, { cause }))
  }

  onClose(release: () => void): void {
    if (this.signal.aborted) release()
    else this.signal.addEventListener('abort', release, { once: true })
  }

  /** Waits for some work, unless the link is lost first. */
  race<Result>(work: Promise<Result>): Promise<Result> {
    return new Promise((resolve, reject) => {
      const abort = (): void => reject(this.signal.reason)
      this.onClose(abort)
      void work.then(resolve, reject).finally(() => this.signal.removeEventListener('abort', abort))
    })
  }
}
