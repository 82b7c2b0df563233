import type { CommandModule, InferredOptionTypes } from 'yargs'
import { Refusal } from '../errors.js'
import { startRun } from '../run/start.js'
import { attend } from './attend.js'
import { repeated, runningFlags, text } from './flags.js'
import { applySets, readInput } from './input.js'

const flags = {
  envelope: text('envelope', 'The file that caps the run (required)'),
  input: text('input', "The flow's input: JSON, or @FILE"),
  set: repeated('KEY=VALUE: one field of the input'),
  id: text('id', "The run's id [default: the time and a random part]"),
  ...runningFlags,
}

export const runCommand: CommandModule<object, InferredOptionTypes<typeof flags> & { flow: string | undefined }> = {
  command: '$0 [flow]',
  describe: 'Run a flow under an envelope',
  builder: (yargs) =>
    yargs
      .positional('flow', {
        type: 'string',
        describe: `A .ts or .js file [default: the envelope's "flow", or flow.ts beside it]`,
      })
      .options(flags),

  async handler(args) {
    const { flow, envelope, id, dir, model, workspace, baseUrl, set = [] } = args
    if (flow !== undefined && /^[\w-]+$/.test(flow)) {
      throw new Refusal('usage', `"${flow}" is neither a command nor a .ts or .js file. See stepbook --help.`)
    }
    const input = await readInput(args.input)
    await attend(args, (options, terminal) =>
      startRun(
        flow,
        { ...options, envelope, id, dir, model, workspace },
        { ...terminal, baseUrl, inputFor: ({ schema }) => applySets(input, set, schema) },
      ),
    )
  },
}
