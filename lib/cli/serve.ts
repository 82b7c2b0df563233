import { Refusal } from '../errors.js'
import { DEFAULT_DIR } from '../run/index.js'
import { command, storeFlags, onChangedFlag, text } from './flags.js'
import { printResult, Screen } from './screen.js'
import { work } from './worker.js'

export const serveCommand = command({
  command: 'serve',
  describe: 'Watch and steer runs in the browser',
  builder: (yargs) =>
    yargs.options({
      port: text('port', 'The port on 127.0.0.1, or 0 for any [default: 4780, or any if that is taken]'),
      flows: text('flows', 'A folder whose flows the page may launch [default: none]'),
      worker: { type: 'boolean', describe: 'Also resume the runs that are due, as the worker command does' },
      ...onChangedFlag,
      ...storeFlags,
    }),

  async handler({ port, flows, worker, onChanged, dir = DEFAULT_DIR, store }) {
    if (onChanged && !worker) throw new Refusal('usage', '--on-changed needs --worker.')
    const { serve } = await import('../viewer/index.js')
    const viewer = await serve({
      dir,
      store,
      flows,
      hasWorker: worker,
      port: port === undefined ? undefined : portFrom(port),
    })
    const stopped = worker
      ? work({ dir, store, onChanged })
      : new Promise((resolve) => process.once('SIGINT', resolve).once('SIGTERM', resolve))
    printResult([viewer.url])
    const andWorker = worker ? ', hands back the runs that its worker has, and leaves other' : ', and leaves'
    new Screen().print(
      `Showing the runs in ${store === undefined ? dir : viewer.location}. Ctrl-C stops the server${andWorker} runs running.`,
    )
    await stopped.finally(() => viewer.close())
  },
})

function portFrom(given: string): number {
  if (/^\d+$/.test(given) && Number(given) <= 65_535) return Number(given)
  throw new Refusal('usage', `--port is "${given}". Give a number up to 65535, or 0 for any free port.`)
}
