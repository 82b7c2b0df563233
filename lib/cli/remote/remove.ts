import { listOf } from '../../formats/phrases.js'
import { listRuns } from '../../inspect/index.js'
import { DEFAULT_DIR } from '../../run/index.js'
import { command, dirFlag } from '../flags.js'
import { paint, Screen } from '../screen.js'

export const removeCommand = command({
  command: 'remove <name>',
  describe: 'Forget a target',
  builder: (yargs) =>
    yargs.positional('name', { type: 'string', demandOption: true, describe: "The target's name" }).options({
      force: { type: 'boolean', describe: 'Forget a rented machine without terminating it' },
      ...dirFlag,
    }),

  async handler({ name, force = false, dir = DEFAULT_DIR }) {
    const { forgetRental, removeTarget } = await import('../../remote/index.js')
    const screen = new Screen()
    if (!(await forgetRental(name, force, (message) => screen.print(message)))) removeTarget(name)
    screen.print(`Forgot ${name}. Nothing was stopped or deleted on that machine.`)

    const left = (await listRuns({ dir, status: 'remote' })).filter(({ target }) => target === name)
    if (left.length === 0) return
    screen.print(
      paint('yellow', `These runs are still there, and may be spending: ${listOf(left.map(({ id }) => id))}.`),
      'Add the target again to reach them, or take one from its last copy with "remote fetch RUN --override REASON".',
    )
  },
})
