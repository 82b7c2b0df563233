import { command } from '../flags.js'
import { logFlags, printRecords } from '../logs.js'
import { remoteOptions } from './options.js'
import { newestRunArgument } from './status-lines.js'

export const logsCommand = command({
  command: 'logs [run]',
  describe: "Print a run's records from its machine",
  builder: (yargs) =>
    yargs.positional('run', newestRunArgument).options({
      follow: {
        type: 'boolean',
        alias: 'f',
        describe: 'Keep printing until the run stops, and reconnect if the connection is lost',
      },
      ...logFlags,
    }),

  async handler({ run, dir, follow = false, json, verbose }) {
    const { followRemote } = await import('../../remote/index.js')
    process.stdout.on('error', () => process.exit())
    for await (const record of followRemote(run, { ...remoteOptions({ dir }), follow }))
      printRecords([record], { json, verbose })
  },
})
