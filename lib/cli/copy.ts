import { copyRun, storeFor } from '../run/index.js'
import { command, storeFlags, storeUrlOf, text } from './flags.js'
import { displayPath } from './format.js'
import { Screen } from './screen.js'

export const copyCommand = command({
  command: 'copy <run>',
  describe: 'Copy a stopped run between a folder and PostgreSQL. Only the copy can continue',
  builder: (yargs) =>
    yargs.positional('run', { type: 'string', demandOption: true, describe: 'An id, or a prefix of one' }).options({
      to: { ...text('to', "A store's URL, or a folder such as .stepbook"), demandOption: true },
      ...storeFlags,
    }),

  async handler({ run, to, dir, store }) {
    const source = await storeFor({ dir, store })
    const target = await storeFor(/^\w+:/.test(to) ? { dir, store: storeUrlOf(to) } : { dir: to })
    const id = await source.find(run)
    const { hasMoved } = await copyRun(id, source, target)
    const owner = hasMoved ? ' It continues only there.' : ''
    new Screen().print(`Copied run ${id} to ${displayPath(target.location)}.${owner}`)
  },
})
