import { command, dirFlag, runningFlags, text } from '../flags.js'
import { answerFlag, answersOf, revisingFlags } from '../resume.js'
import { printJson, Screen } from '../screen.js'
import { termsFlags } from './handoff.js'
import { hoursOf, newestRunArgument, standingLines } from './standing.js'
import { remoteOptions } from './terminal.js'

const { retry, keep, envelope } = revisingFlags
const { model, 'base-url': baseUrl } = runningFlags

const flags = {
  target: text('target', 'Another machine to go on with [default: the one that has the run]'),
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
  ...termsFlags,
  ...dirFlag,
} as const

export const resumeCommand = command({
  command: 'resume [run]',
  describe: 'Go on with a run on its machine, or on another',
  builder: (yargs) => yargs.positional('run', newestRunArgument).options(flags),

  async handler(args) {
    const { run, dir, target, override, retry, keep, envelope, model, baseUrl, setup, env, needGpu, mirror } = args
    const { resumeRemote } = await import('../../remote/resume.js')
    const standing = await resumeRemote(run, {
      ...remoteOptions({ dir }),
      ...{ target, override, retry, keep, envelope, model, baseUrl, setup, env, needGpu, mirror },
      answers: answersOf(args),
      maxHours: hoursOf(args.maxHours),
    })
    new Screen().print(...standingLines(standing, dir))
    printJson(standing)
  },
})
