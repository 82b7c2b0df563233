import { command, dirFlag, jsonFlag } from '../flags.js'
import { printJson, printResult } from '../screen.js'
import { remoteOptions } from './options.js'
import { newestRunArgument, statusLines } from './status-lines.js'

export const statusCommand = command({
  command: 'status [run]',
  describe: "Show a run's status on its machine",
  builder: (yargs) => yargs.positional('run', newestRunArgument).options({ ...dirFlag, ...jsonFlag }),

  async handler({ run, dir, json }) {
    const { remoteStatus } = await import('../../remote/index.js')
    const state = await remoteStatus(run, remoteOptions({ dir }))
    if (json) printJson(state)
    else printResult(statusLines(state, dir))
  },
})
