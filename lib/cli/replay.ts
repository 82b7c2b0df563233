import { namedRun } from '../run/index.js'
import { command, storeFlags, jsonFlag, runArgument, text } from './flags.js'
import { diffLines, paint, printJson, printResult, Screen } from './screen.js'
import { BUILT_IN_FLOWS } from './wrap-flow.js'

export const replayCommand = command({
  command: 'replay [run]',
  describe: "Check today's code against a recorded run, with no key and no network",
  builder: (yargs) =>
    yargs.positional('run', runArgument).options({
      'live-tools': { type: 'boolean', describe: 'Run the real tools, and compare their results too' },
      flow: text('flow', "The flow's file [default: the recorded one]"),
      workspace: text('workspace', 'Where the real tools work [default: the recorded folder]'),
      ...storeFlags,
      ...jsonFlag,
    }),

  async handler({ run, dir, store, flow, workspace, liveTools, json }) {
    const loaded = await namedRun(run, { dir, store })
    const { replay, Difference } = await import('../testkit/index.js')
    const { id } = loaded.header
    new Screen().captureOutput()
    // As in a run, the flow may attach a handler late.
    process.on('unhandledRejection', () => undefined)
    try {
      const steps = await replay(loaded, flow ?? BUILT_IN_FLOWS.get(loaded.settings.flow), { liveTools, workspace })
      if (json) return printJson({ id, same: true, steps })
      const extent = loaded.status === 'completed' ? '' : `, as far as that ${loaded.status} run got`
      printResult([[paint('green', '✓ '), `The flow does what run ${id} recorded, in all ${steps} steps${extent}.`]])
    } catch (error) {
      if (!(error instanceof Difference)) throw error
      const { step, what, diff, expected, actual } = error
      process.exitCode = 1
      if (json) return printJson({ id, same: false, step, what, recorded: expected, now: actual })
      printResult([[paint('red', '✗ '), `${step === null ? 'The flow' : `Step ${step}`} ${what}.`], ...diffLines(diff)])
    }
  },
})
