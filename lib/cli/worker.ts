import { Refusal } from '../errors.js'
import { storeFor, type RunResult } from '../run/index.js'
import type { WorkerOptions } from '../worker/index.js'
import { command, onChangedFlag, otlpFlag, runningFlags, storeFlags, text } from './flags.js'
import { FlowGuards } from './guards.js'
import { explain } from './report.js'
import { exitNow, paint, Screen } from './screen.js'
import { verdictOf } from './summary.js'

/** A hand-back takes less than this, unless the store is out of reach. */
const HAND_BACK_MS = 9000

const { model, quiet } = runningFlags

export const workerCommand = command({
  command: 'worker [flows..]',
  describe: 'Resume the runs that are due, have a message or have crashed',
  builder: (yargs) =>
    yargs
      .positional('flows', {
        type: 'string',
        array: true,
        describe: "Only these flows' runs [default: those of any file]",
      })
      .options({
        concurrency: text('concurrency', 'How many runs it has going at once [default: 10]'),
        ...onChangedFlag,
        ...otlpFlag,
        model: { ...model, describe: "A model in place of each run's own" },
        quiet: { ...quiet, describe: 'Print only the runs that go wrong' },
        ...storeFlags,
      }),

  async handler({ flows = [], concurrency, onChanged, otlp, model, quiet, dir, store }) {
    if (concurrency !== undefined && !/^[1-9]\d*$/.test(concurrency)) {
      throw new Refusal('usage', `--concurrency is "${concurrency}". Give a whole number, 1 or more.`)
    }
    const options = { dir, store, onChanged, otlp, model, flows: flows.length > 0 ? flows : undefined }
    if (!quiet)
      new Screen().print(`Working on the runs in ${(await storeFor(options)).location}. Ctrl-C hands them back.`)
    await work({ ...options, concurrency: concurrency === undefined ? undefined : Number(concurrency) }, quiet)
  },
})

/** Makes this process a worker, until it gets a signal. A second signal ends it at once. */
export async function work(options: Omit<WorkerOptions, 'signal'>, quiet = false): Promise<void> {
  const { startWorker } = await import('../worker/index.js')
  const screen = new Screen()
  const stop = new AbortController()
  const abandon = (): void => {
    screen.print('The worker has ended without handing back its runs. Another takes them over, as after a crash.')
    process.exitCode = 1
    exitNow()
  }
  for (const name of ['SIGINT', 'SIGTERM']) process.on(name, () => (stop.signal.aborted ? abandon() : stop.abort()))
  stop.signal.addEventListener('abort', () => setTimeout(abandon, HAND_BACK_MS).unref())
  new FlowGuards({ onException: (error) => screen.print(...explain(error)) })

  const isWell = ({ status }: RunResult): boolean => ['completed', 'waiting', 'cancelled'].includes(status)
  await startWorker({
    ...options,
    signal: stop.signal,
    onEnd: (result) => (quiet && isWell(result) ? undefined : screen.print(...verdictOf(result, false))),
    onError: (error, id) =>
      screen.print(...(id === undefined ? [] : [paint('red', `Run ${id} was not resumed`)]), ...explain(error)),
  })
}
