import { command, dirFlag, text } from '../flags.js'
import { printJson, Screen } from '../screen.js'
import { remoteRunArgument, standingLines } from './standing.js'
import { remoteOptions } from './terminal.js'

export const killCommand = command({
  command: 'kill <run>',
  describe: 'Interrupt a run on its machine, with all that it has started',
  builder: (yargs) =>
    yargs.positional('run', { ...remoteRunArgument, demandOption: true }).options({
      target: text('target', 'The machine of an orphan, which no journal here leads to'),
      ...dirFlag,
    }),

  async handler({ run, dir, target }) {
    const { killRemote } = await import('../../remote/kill.js')
    const standing = await killRemote(run, { ...remoteOptions({ dir }), target })
    const confirmed = `No process of run ${standing.id} is left. ${standing.target} itself goes on.`
    new Screen().print(confirmed, ...(target === undefined ? standingLines(standing, dir) : []))
    printJson(standing)
  },
})
