import { command, dirFlag, runningFlags, text } from '../flags.js'
import { answerFlag, answersOf, changeFlags } from '../resume.js'
import { printJson, Screen } from '../screen.js'
import { hostingFlags } from './handoff.js'
import { remoteOptions } from './options.js'
import { hoursOf, newestRunArgument, statusLines } from './status-lines.js'

const { retry, keep, envelope } = changeFlags
const { model, 'base-url': baseUrl } = runningFlags

const flags = {
  target: text('target', 'Another machine to resume on [default: the one that has the run]'),
  override: text(
    'override',
    'Why the envelope is changed, an unknown call is refused, or the run is taken from a lost machine',
  ),
  ...answerFlag,
  retry,
  keep,
  envelope,
  model,
  'base-url': baseUrl,
  ...hostingFlags,
  ...dirFlag,
} as const

export const resumeCommand = command({
  command: 'resume [run]',
  describe: 'Resume a run on its machine, or on another',
  builder: (yargs) => yargs.positional('run', newestRunArgument).options(flags),

  async handler(args) {
    const { run, dir, target, override, retry, keep, envelope, model, baseUrl, setup, env, needGpu, mirror } = args
    const { resumeRemote } = await import('../../remote/index.js')
    const state = await resumeRemote(run, {
      ...remoteOptions({ dir }),
      ...{ target, override, retry, keep, envelope, model, baseUrl, setup, env, needGpu, mirror },
      answers: answersOf(args),
      maxHours: hoursOf(args.maxHours),
    })
    new Screen().print(...statusLines(state, dir))
    printJson(state)
  },
})
