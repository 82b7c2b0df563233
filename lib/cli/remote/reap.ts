import { command, jsonFlag } from '../flags.js'
import { paint, printJson, Screen } from '../screen.js'
import { remoteOptions } from './options.js'

export const reapCommand = command({
  command: 'reap',
  describe: "End Stepbook's rented machines that are past their deadline, whoever rented them",
  builder: (yargs) =>
    yargs.options({
      quiet: { type: 'boolean', alias: 'q', describe: 'Print only what was ended, or could not be' },
      ...jsonFlag,
    }),

  async handler({ quiet, json }) {
    const { reapMachines } = await import('../../remote/index.js')
    const reaped = await reapMachines(remoteOptions({ quiet }))
    const screen = new Screen()
    for (const { name, why, error } of reaped) {
      screen.print(error === undefined ? `Ended ${name}: ${why}.` : [paint('red', 'error: '), error])
    }
    if (reaped.length === 0 && !quiet) screen.print('No rented machine is due to end.')
    if (json) printJson(reaped)
    if (reaped.some(({ error }) => error !== undefined)) process.exitCode = 1
  },
})
