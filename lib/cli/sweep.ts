import { Refusal } from '../errors.js'
import { command, noStoreFlag, otlpFlag, runningFlags, splitPair, text } from './flags.js'
import { inputFlags } from './input.js'
import { dirtyFlag, hostingFlags, hoursOf } from './remote/index.js'

const flags = {
  envelope: text('envelope', 'The file that caps each run (required)'),
  inputs: { ...text('inputs', 'A file with one JSON input on each line'), demandOption: true },
  set: { ...inputFlags.set, describe: 'KEY=VALUE: one field of every input' },
  jobs: text('jobs', 'How many runs may go at once [default: 4, or on a cluster as many as it allows]'),
  'in-process': {
    type: 'boolean',
    describe: 'Run them all in this process and in one workspace, for a flow that changes no files',
  },
  'max-usd': text('max-usd', 'The most that all of the runs may spend together'),
  'requests-per-minute': text('requests-per-minute', "With --in-process: the model's rate limit, over all of the runs"),
  id: text('id', "The sweep's name, with which its runs' ids begin [default: from the flow's path]"),
  'keep-results': {
    type: 'boolean',
    describe: 'Continue though the flow has been edited, and keep what its runs have done',
  },
  snapshots: { type: 'boolean', describe: "Record each run's workspace as it changes, so that a fork can rewind it" },
  ...runningFlags,
  ...otlpFlag,
  ...noStoreFlag('Start each run with --enqueue, and let workers run them.'),
  workspace: text('workspace', "The folder that each run's own workspace is made from, or that they share"),
  verbose: { ...runningFlags.verbose, describe: "Put inputs, outputs and the model's text in each run's output.log" },
  target: text('target', 'A Slurm cluster, to run them on as one job array'),
  dirty: {
    ...dirtyFlag.dirty,
    describe: 'With --target: what to do with changes that are not committed [default: abort]',
  },
  setup: hostingFlags.setup,
  env: hostingFlags.env,
  'max-hours': hostingFlags['max-hours'],
} as const

const FOR_CLUSTERS = ['dirty', 'setup', 'env', 'max-hours'] as const

/** The flags that cannot go together, and why. */
const CONFLICTS = [
  ['in-process', 'target', 'a cluster gives each run a job of its own'],
  ['in-process', 'snapshots', "a shared workspace holds every run's changes"],
  ['in-process', 'verbose', 'its runs have no output.log. Use logs RUN'],
  ['max-usd', 'target', 'a total cannot be held across machines. Set max_usd in the envelope'],
  ['otlp', 'target', 'spans are not sent from other machines'],
] as const

export const sweepCommand = command({
  command: 'sweep [flow]',
  describe: 'Run a flow once for each of many inputs, or resume those that are unfinished',
  builder: (yargs) =>
    yargs.positional('flow', { type: 'string', describe: 'A .ts or .js file [default: as for a run]' }).options(flags),

  async handler(args) {
    const { flow, envelope, inputs, id: name, dir, model, baseUrl, workspace, snapshots, quiet, verbose, otlp } = args
    if (args.jobs !== undefined && !/^[1-9]\d*$/.test(args.jobs)) {
      throw new Refusal('usage', '--jobs must be a whole number, 1 or more.')
    }
    const { target, dirty, setup, env } = args
    const stray = target === undefined && FOR_CLUSTERS.find((flag) => args[flag] !== undefined)
    if (stray) throw new Refusal('usage', `--${stray} is for a sweep with --target.`)
    for (const [one, other, why] of CONFLICTS) {
      if (args[one] && args[other]) throw new Refusal('usage', `--${one} cannot go with --${other}: ${why}.`)
    }
    const maxUsd = amountOf('max-usd', args.maxUsd)
    const requestsPerMinute = amountOf('requests-per-minute', args.requestsPerMinute)
    if (requestsPerMinute === 0) throw new Refusal('usage', '--requests-per-minute must be above 0.')
    if (requestsPerMinute !== undefined && !args.inProcess) {
      throw new Refusal(
        'usage',
        '--requests-per-minute needs --in-process, since a process counts only its own requests.',
      )
    }
    const inProcess = args.inProcess ? { requestsPerMinute } : undefined
    const jobs = args.jobs === undefined ? undefined : Number(args.jobs)
    const sets = (args.set ?? []).map((pair) => splitPair(pair, '--set KEY=VALUE'))
    const { sweepInForeground } = await import('./sweep/foreground.js')
    const options = { flow, envelope, inputs, sets, name, dir, model, baseUrl, workspace, snapshots, maxUsd }
    const cluster =
      target === undefined ? undefined : { target, dirty, setup, env, jobs, maxHours: hoursOf(args.maxHours) }
    await sweepInForeground(options, { jobs, quiet, verbose, otlp, cluster, inProcess, keepResults: args.keepResults })
  },
})

function amountOf(flag: string, given: string | undefined): number | undefined {
  if (given === undefined) return undefined
  if (/^\d{0,15}\.?\d{1,15}$/.test(given)) return Number(given)
  throw new Refusal('usage', `--${flag} is "${given}". Give a number such as 20 or 0.5.`)
}
