import { forkRun, loadRun, locateRun } from '../run/index.js'
import { command, onChangedFlag, parkFlag, runArgument, runningFlags, text } from './flags.js'
import { runInForeground } from './foreground.js'
import { changeFlags } from './resume.js'

export const forkCommand = command({
  command: 'fork [run]',
  describe: 'Start a new run that keeps what another had finished before a step',
  builder: (yargs) =>
    yargs.positional('run', runArgument).options({
      from: { ...text('from', 'The first step to redo'), demandOption: true },
      id: text('id', "The new run's id"),
      ...changeFlags,
      override: { ...text('override', 'Why the envelope is changed, for the journal'), implies: 'envelope' },
      ...onChangedFlag,
      ...parkFlag,
      ...runningFlags,
    }),

  async handler(args) {
    const { run, flow, from, id, retry, keep, envelope, override, model, workspace, baseUrl, dir, park, onChanged } =
      args
    const original = await loadRun(locateRun(run, dir))
    await runInForeground(args, (options, host) =>
      forkRun(
        original,
        flow,
        { ...options, from, id, dir, retry, keep, envelope, override, model, workspace, park, onChanged },
        { ...host, baseUrl },
      ),
    )
  },
})
