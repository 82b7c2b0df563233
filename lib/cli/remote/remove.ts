import { command } from '../flags.js'
import { Screen } from '../screen.js'

export const removeCommand = command({
  command: 'remove <name>',
  describe: 'Forget a target',
  builder: (yargs) => yargs.positional('name', { type: 'string', demandOption: true, describe: "The target's name" }),

  async handler({ name }) {
    const { removeTarget } = await import('../../remote/targets.js')
    removeTarget(name)
    new Screen().print(`Forgot ${name}. Nothing was stopped or deleted on that machine.`)
  },
})
