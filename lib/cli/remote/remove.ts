import { command } from '../flags.js'
import { Screen } from '../screen.js'

export const removeCommand = command({
  command: 'remove <name>',
  describe: 'Forget a target',
  builder: (yargs) =>
    yargs.positional('name', { type: 'string', demandOption: true, describe: "The target's name" }).options({
      force: { type: 'boolean', describe: 'Forget a rented machine without terminating it' },
    }),

  async handler({ name, force = false }) {
    const { forgetRental } = await import('../../remote/lambda/forget.js')
    const { removeTarget } = await import('../../remote/targets.js')
    const screen = new Screen()
    if (!(await forgetRental(name, force, (message) => screen.print(message)))) removeTarget(name)
    screen.print(`Forgot ${name}. Nothing was stopped or deleted on that machine.`)
  },
})
