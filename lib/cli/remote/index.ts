import { command } from '../flags.js'
import { addCommand } from './add.js'
import { fetchCommand } from './fetch.js'
import { handoffCommand } from './handoff.js'
import { killCommand } from './kill.js'
import { listCommand } from './list.js'
import { logsCommand } from './logs.js'
import { psCommand } from './ps.js'
import { reapCommand } from './reap.js'
import { removeCommand } from './remove.js'
import { resumeCommand } from './resume.js'
import { spawnCommand } from './spawn.js'
import { statusCommand } from './status.js'
import { terminateCommand } from './terminate.js'

export { dirtyFlag, hostingFlags } from './handoff.js'
export { remoteOptions } from './options.js'
export { hoursOf } from './status-lines.js'

export const remoteCommand = command({
  command: 'remote',
  describe: 'Hand runs to other machines over SSH',
  builder: (yargs) =>
    yargs
      // One line a command, in the order of the help.
      .command(addCommand)
      .command(listCommand)
      .command(removeCommand)
      .command(handoffCommand)
      .command(statusCommand)
      .command(logsCommand)
      .command(fetchCommand)
      .command(killCommand)
      .command(resumeCommand)
      .command(psCommand)
      .command(spawnCommand)
      .command(terminateCommand)
      .command(reapCommand)
      .demandCommand(1, 'Name a remote command, as in: stepbook remote list'),
  handler: () => undefined,
})
