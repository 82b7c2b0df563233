import { command } from '../flags.js'
import { Screen } from '../screen.js'
import { remoteOptions } from './options.js'

export const terminateCommand = command({
  command: 'terminate <name>',
  describe: 'Fetch the runs of a rented machine, and end it',
  builder: (yargs) =>
    yargs
      .positional('name', { type: 'string', demandOption: true, describe: "Its name, or its instance's id" })
      .options({ discard: { type: 'boolean', describe: 'End it without fetching its runs' } }),

  async handler({ name, discard }) {
    const { terminateMachine } = await import('../../remote/index.js')
    await terminateMachine(name, { ...remoteOptions({}), discard })
    new Screen().print(`${name} has ended, and is no longer billing.`)
  },
})
