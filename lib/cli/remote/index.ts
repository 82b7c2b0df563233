import { command } from '../flags.js'
import { addCommand } from './add.js'
import { listCommand } from './list.js'
import { removeCommand } from './remove.js'

export const remoteCommand = command({
  command: 'remote',
  describe: 'Hand runs to other machines over SSH',
  builder: (yargs) =>
    yargs
      // One line a command, in the order of the help.
      .command(addCommand)
      .command(listCommand)
      .command(removeCommand)
      .demandCommand(1, 'Name a remote command, as in: stepbook remote list'),
  handler: () => undefined,
})
