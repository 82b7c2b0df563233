import { Refusal } from '../errors.js'
import { DEFAULT_DIR } from '../run/index.js'
import { command, dirFlag, text } from './flags.js'
import { printResult, Screen } from './screen.js'

export const serveCommand = command({
  command: 'serve',
  describe: 'Watch and steer runs in the browser',
  builder: (yargs) =>
    yargs.options({
      port: text('port', 'The port on 127.0.0.1, or 0 for any [default: 4780, or any if that is taken]'),
      flows: text('flows', 'A folder whose flows the page may launch [default: none]'),
      ...dirFlag,
    }),

  async handler({ port, flows, dir = DEFAULT_DIR }) {
    const { serve } = await import('../viewer/index.js')
    const viewer = await serve({ dir, flows, port: port === undefined ? undefined : portFrom(port) })
    const stopped = new Promise((resolve) => process.once('SIGINT', resolve).once('SIGTERM', resolve))
    printResult([viewer.url])
    new Screen().print(`Showing the runs in ${dir}. Ctrl-C stops the server, and leaves runs running.`)
    await stopped
    await viewer.close()
  },
})

function portFrom(given: string): number {
  if (/^\d+$/.test(given) && Number(given) <= 65_535) return Number(given)
  throw new Refusal('usage', `--port is "${given}". Give a number up to 65535, or 0 for any free port.`)
}
