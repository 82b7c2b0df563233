import { codeOf, messageOf, StepbookError } from '../../errors.js'
import { frameIfAny, type HostOptions, type RunHandle } from '../../run/index.js'
import { explain } from '../report.js'
import { paint, type Screen } from '../screen.js'

const STUCK = 'the flow is waiting for a promise that nothing will ever settle.'

/** Keeps what one run does to the process, such as an uncaught exception or an exit, from ending the others. */
export class SharedProcess {
  private readonly open = new Set<RunHandle>()
  /** A handler may be attached later, as when a flow awaits a failed branch after another. */
  private readonly unhandled = new Map<Promise<unknown>, { run: RunHandle; reason: unknown }>()

  constructor(private readonly screen: Screen) {}

  /** Does the work with the workspace as the current folder. */
  async host(workspace: string, work: () => Promise<void>): Promise<void> {
    this.listen()
    this.refuseProcessWideCalls()
    const onEarlyExit = (code: number): void => {
      this.screen.setFooter([])
      this.screen.print(paint('red', 'The process exited in the middle of the sweep. Run the same command again.'))
      process.exitCode = code || 1
    }
    process.on('exit', onEarlyExit)

    const home = process.cwd()
    process.chdir(workspace)
    process.env.PWD = workspace
    try {
      await work()
    } finally {
      process.off('exit', onEarlyExit)
      process.chdir(home)
    }
  }

  /** For one run. */
  hostOptions(): HostOptions {
    let run: RunHandle
    return {
      onOpen: (opened) => {
        this.open.add((run = opened))
        void opened.closed.then(() => this.open.delete(opened))
      },
      beforeEnd: () => this.warnOfUnhandled(run),
    }
  }

  private listen(): void {
    // Node ignores SIGXFSZ so that a write past the size limit throws, but write-file-atomic's handler undoes that.
    process.on('SIGXFSZ', () => undefined)
    process.on('uncaughtException', (error) => {
      const run = frameIfAny()?.run
      if (run && !run.ending) run.stop({ status: 'failed', error })
      else if (codeOf(error) !== 'process_exit') this.screen.print(...explain(error))
    })
    process.on('unhandledRejection', (reason, promise) => {
      const run = frameIfAny()?.run
      if (run) this.unhandled.set(promise, { run, reason })
      else this.screen.print(...explain(reason))
    })
    process.on('rejectionHandled', (promise) => this.unhandled.delete(promise))
    process.on('beforeExit', () => {
      for (const run of this.open) unstick(run)
    })
  }

  /** Only a flow's own calls are refused. */
  private refuseProcessWideCalls(): void {
    const [exit, chdir] = [process.exit.bind(process), process.chdir.bind(process)]
    process.exit = (code) => {
      const run = frameIfAny()?.run
      if (!run) return exit(code ?? process.exitCode)
      const error = new StepbookError(
        'process_exit',
        `the flow called process.exit(${code ?? ''}). Return or throw instead.`,
      )
      run.stop({ status: 'failed', error })
      throw error
    }
    process.chdir = (folder) => {
      if (!frameIfAny()) return chdir(folder)
      const advice = 'Use an absolute path, or run the sweep without --in-process.'
      throw new StepbookError('process_chdir', `process.chdir() would move every run of the sweep. ${advice}`)
    }
  }

  private warnOfUnhandled(ended: RunHandle): void {
    for (const [promise, { run, reason }] of this.unhandled) {
      if (run !== ended) continue
      this.unhandled.delete(promise)
      if (reason === run.signal.reason || codeOf(reason) === 'ABORT_ERR') continue
      run.warn('unhandled_rejection', `A promise was rejected, and nothing handled it: ${messageOf(reason)}`)
    }
  }
}

/** The event loop is empty. A step may be waiting only for its abort signal, which does not keep that alive. */
function unstick(run: RunHandle): void {
  const { isBusy, stepInFlight: step } = run.progress()
  if (!isBusy) return void setImmediate(() => run.stop({ status: 'failed', error: new StepbookError('stuck', STUCK) }))
  run.warnOnce('stuck_step', `Step ${step} is waiting for a promise that only a stop can still settle.`, step)
  setTimeout(() => undefined, 1000)
}
