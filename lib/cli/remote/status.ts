import { command, dirFlag, jsonFlag } from '../flags.js'
import { printJson, printResult } from '../screen.js'
import { newestRunArgument, standingLines } from './standing.js'
import { remoteOptions } from './terminal.js'

export const statusCommand = command({
  command: 'status [run]',
  describe: 'Ask how a run stands on its machine',
  builder: (yargs) => yargs.positional('run', newestRunArgument).options({ ...dirFlag, ...jsonFlag }),

  async handler({ run, dir, json }) {
    const { remoteStatus } = await import('../../remote/status.js')
    const standing = await remoteStatus(run, remoteOptions({ dir }))
    if (json) printJson(standing)
    else printResult(standingLines(standing, dir))
  },
})
