import { forkRun, namedRun } from '../run/index.js'
import { command, onChangedFlag, otlpFlag, parkFlag, runArgument, runningFlags, text } from './flags.js'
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
      ...otlpFlag,
      ...runningFlags,
    }),

  async handler(args) {
    const {
      run,
      flow,
      from,
      id,
      retry,
      keep,
      envelope,
      override,
      model,
      workspace,
      baseUrl,
      dir,
      store,
      park,
      onChanged,
    } = args
    const original = await namedRun(run, { dir, store })
    await runInForeground(args, (options, host) =>
      forkRun(
        original,
        flow,
        { ...options, from, id, dir, store, retry, keep, envelope, override, model, workspace, park, onChanged },
        { ...host, baseUrl },
      ),
    )
  },
})
