import { Refusal } from '../../errors.js'
import { applySets, type HostOptions } from '../../run/index.js'
import { command, dirFlag, noStoreFlag, repeated, runningFlags, text } from '../flags.js'
import { readInput } from '../input.js'
import { answerFlag, answersOf, changeFlags } from '../resume.js'
import { flowArgument, newRunFlags } from '../run.js'
import { printJson, Screen } from '../screen.js'
import { remoteOptions } from './options.js'
import { runRentedInForeground } from './rented-run.js'
import { GPU, rentingFlags } from './spawn.js'
import { hoursOf, maxHoursFlag, statusLines } from './status-lines.js'

/** The flags that say how a host is to run a run. */
export const hostingFlags = {
  setup: text('setup', 'A shell command that makes the workspace ready there, such as "npm ci"'),
  env: repeated("A variable of this shell that the run needs, besides its model's key"),
  'need-gpu': { type: 'boolean', describe: 'Refuse a machine that has no GPU' },
  mirror: text('mirror', 's3://BUCKET/PREFIX, to which the run is copied as it goes'),
  ...maxHoursFlag,
} as const

export const dirtyFlag = {
  dirty: {
    type: 'string',
    choices: ['abort', 'snapshot', 'head'],
    describe:
      'With changes that are not committed: refuse, send them, or go without [default: abort, or snapshot with --run]',
  },
} as const

const { model, 'base-url': baseUrl, workspace, quiet } = runningFlags
const { retry, keep, override } = changeFlags

const flags = {
  target: text('target', 'The machine to run on'),
  spawn: text('spawn', `Rent a machine from Lambda Cloud for this run, and end it afterwards: ${GPU}`),
  ...rentingFlags,
  run: text('run', 'A run that has stopped here, to resume there'),
  ...newRunFlags,
  model,
  'base-url': baseUrl,
  workspace,
  ...dirtyFlag,
  ...hostingFlags,
  ...answerFlag,
  retry,
  keep,
  override,
  ...dirFlag,
  ...noStoreFlag(
    'Start a worker on that machine, or first copy the run to a folder: copy RUN --store URL --to .stepbook',
  ),
  quiet,
} as const

const FOR_NEW_RUNS = ['flow', 'input', 'set', 'id', 'workspace', 'snapshots'] as const
const FOR_BEGUN_RUNS = ['answer', 'retry', 'keep', 'override'] as const

export const handoffCommand = command({
  command: 'handoff [flow]',
  describe: 'Start a run on another machine, or move one there',
  builder: (yargs) => yargs.positional('flow', flowArgument).options(flags),

  async handler(args) {
    const { target, spawn, selfTerminate, trustFirstKey, run, dir, quiet } = args
    const misplaced = (run === undefined ? FOR_BEGUN_RUNS : FOR_NEW_RUNS).find((name) => args[name] !== undefined)
    if (misplaced) {
      const given = misplaced === 'flow' ? 'a flow' : `--${misplaced}`
      throw new Refusal('usage', `${given} is for a handoff ${run === undefined ? 'with' : 'without'} --run.`)
    }
    if (target !== undefined && (spawn ?? selfTerminate ?? trustFirstKey) !== undefined) {
      throw new Refusal(
        'usage',
        '--spawn, --self-terminate and --trust-first-key are for a new machine, not a --target.',
      )
    }

    const screen = new Screen()
    screen.captureOutput()
    const { input, sets } = await readInput(args)
    const { flow, envelope, id, model, baseUrl, workspace, snapshots, dirty, setup, env, needGpu, mirror } = args
    const options = {
      ...remoteOptions({ dir, quiet }),
      ...{ run, flow, envelope, id, model, baseUrl, workspace, snapshots, dirty, setup, env, needGpu, mirror },
      ...{ answers: answersOf(args), retry: args.retry, keep: args.keep, override: args.override },
      maxHours: hoursOf(args.maxHours),
    }
    const hostOptions: HostOptions = { inputFor: ({ schema }) => applySets(input, sets, schema) }
    if (spawn !== undefined)
      return runRentedInForeground({ ...options, gpu: spawn, selfTerminate, trustFirstKey }, hostOptions, quiet)
    if (target === undefined) {
      throw new Refusal(
        'usage',
        'name the machine with --target, or rent one with --spawn. "remote list" shows the targets.',
      )
    }
    const { handOffRun } = await import('../../remote/index.js')
    const state = await handOffRun({ ...options, target }, hostOptions)
    if (!quiet) screen.print(...statusLines(state, dir))
    printJson(state)
  },
})
