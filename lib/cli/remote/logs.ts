import { command } from '../flags.js'
import { logFlags, printRecords } from '../logs.js'
import { newestRunArgument } from './standing.js'
import { remoteOptions } from './terminal.js'

export const logsCommand = command({
  command: 'logs [run]',
  describe: "Print a run's records from its machine",
  builder: (yargs) =>
    yargs.positional('run', newestRunArgument).options({
      follow: {
        type: 'boolean',
        alias: 'f',
        describe: 'Go on printing until the run stops, through any cut in the link',
      },
      ...logFlags,
    }),

  async handler({ run, dir, follow = false, json, verbose }) {
    const { followRemote } = await import('../../remote/follow.js')
    process.stdout.on('error', () => process.exit())
    for await (const record of followRemote(run, { ...remoteOptions({ dir }), follow }))
      printRecords([record], { json, verbose })
  },
})
