import { resumeRun, TypedAnswer } from '../run/index.js'
import { command, onChangedFlag, otlpFlag, parkFlag, repeated, runningFlags, splitPair, text } from './flags.js'
import { runInForeground } from './foreground.js'

/** The flags with which a resume or a fork can depart from the recorded run. */
export const changeFlags = {
  retry: repeated('A step to run again, even if it is marked once or has failed'),
  keep: repeated('A step whose recorded result is kept, although its input has changed'),
  envelope: text('envelope', 'A changed envelope to continue under'),
  override: text(
    'override',
    'Why the envelope is changed, or a call to an unknown tool is refused and the run continues',
  ),
  flow: text('flow', "The flow's file, if it has moved"),
}

export const answerFlag = {
  answer: repeated('STEP=VALUE: the answer to a question, or the result of a step that was cut off'),
}

/** The `--answer` pairs, each to be read as its step's schema asks. */
export function answersOf({ answer = [] }: { answer?: string[] }): Record<string, TypedAnswer> {
  const pairs = answer.map((pair) => splitPair(pair, '--answer STEP=VALUE'))
  return Object.fromEntries(pairs.map(([step, value]) => [step, new TypedAnswer(value)]))
}

const flags = { ...answerFlag, ...changeFlags, ...onChangedFlag, ...parkFlag, ...otlpFlag, ...runningFlags }

export const resumeCommand = command({
  command: 'resume [run]',
  describe: 'Continue a run from its journal',
  builder: (yargs) =>
    yargs
      .positional('run', { type: 'string', describe: 'An id, or a prefix of one [default: the newest unfinished run]' })
      .options(flags),

  async handler(args) {
    const {
      run: id,
      flow,
      retry,
      keep,
      envelope,
      override,
      dir,
      store,
      model,
      workspace,
      baseUrl,
      park,
      onChanged,
    } = args
    const answers = answersOf(args)
    await runInForeground(args, (options, host) =>
      resumeRun(
        flow,
        { ...options, id, answers, retry, keep, envelope, override, dir, store, model, workspace, park, onChanged },
        { ...host, baseUrl, insistsOnOverride: true },
      ),
    )
  },
})
