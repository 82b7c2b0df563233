import { Refusal } from '../errors.js'
import { applySets, startRun, type HostOptions } from '../run/index.js'
import { command, onChangedFlag, otlpFlag, parkFlag, repeated, runningFlags, tagsOf, text } from './flags.js'
import { runInForeground } from './foreground.js'
import { inputFlags, readInput } from './input.js'
import { printResult } from './screen.js'

export const flowArgument = {
  type: 'string',
  describe: `A .ts or .js file [default: the envelope's "flow", or flow.ts beside it]`,
} as const

export const newRunFlags = {
  envelope: text('envelope', 'The file that caps the run (required)'),
  ...inputFlags,
  id: text('id', "The run's id [default: the time and a random part]"),
  snapshots: { type: 'boolean', describe: 'Record the git workspace as it changes, so that a fork can rewind it' },
} as const

export const runCommand = command({
  command: '$0 [flow]',
  describe: 'Run a flow under an envelope',
  builder: (yargs) =>
    yargs.positional('flow', flowArgument).options({
      ...newRunFlags,
      tag: repeated('KEY=VALUE: a label to find the run by'),
      ...parkFlag,
      enqueue: { type: 'boolean', describe: 'Record the run, print its id, and leave it for a worker' },
      ...onChangedFlag,
      ...otlpFlag,
      ...runningFlags,
    }),

  async handler(args) {
    const { flow, envelope, id, dir, store, model, workspace, baseUrl, snapshots, park, onChanged } = args
    if (flow !== undefined && /^[\w-]+$/.test(flow)) {
      throw new Refusal('usage', `"${flow}" is neither a command nor a .ts or .js file. See stepbook --help.`)
    }
    if (args.enqueue && args.otlp) throw new Refusal('usage', '--enqueue runs nothing. Give --otlp to the worker.')
    const { input, sets } = await readInput(args)
    const given = { envelope, id, dir, store, model, workspace, snapshots, park, onChanged, tags: tagsOf(args) }
    const own: HostOptions = { baseUrl, inputFor: ({ schema }) => applySets(input, sets, schema) }
    if (args.enqueue) return printResult([(await startRun(flow, given, { ...own, enqueues: true })).id])
    await runInForeground(args, (options, host) => startRun(flow, { ...options, ...given }, { ...host, ...own }))
  },
})
