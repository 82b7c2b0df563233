import { command, dirFlag, text } from '../flags.js'
import { printJson, Screen } from '../screen.js'
import { remoteOptions } from './options.js'
import { remoteRunArgument, statusLines } from './status-lines.js'

export const killCommand = command({
  command: 'kill <run>',
  describe: 'Interrupt a run on its machine, with all that it has started',
  builder: (yargs) =>
    yargs.positional('run', { ...remoteRunArgument, demandOption: true }).options({
      target: text('target', 'The machine of an orphan, which no journal here leads to'),
      ...dirFlag,
    }),

  async handler({ run, dir, target }) {
    const { killRemote } = await import('../../remote/index.js')
    const state = await killRemote(run, { ...remoteOptions({ dir }), target })
    const confirmed = `No process of run ${state.id} is left. ${state.target} itself is still up.`
    new Screen().print(confirmed, ...(target === undefined ? statusLines(state, dir) : []))
    printJson(state)
  },
})
