import { count } from '../formats/numbers.js'
import { allSteps, runDetails, stepDetails, toOtlp } from '../inspect/index.js'
import { findStep, namedRun } from '../run/index.js'
import { command, storeFlags, jsonFlag, runArgument, text } from './flags.js'
import { printJson, printResult, Screen } from './screen.js'

export const showCommand = command({
  command: 'show [run] [step]',
  describe: "Show a run's steps, or one step in full",
  builder: (yargs) =>
    yargs
      .positional('run', runArgument)
      .positional('step', { type: 'string', describe: "A step's id, or a unique suffix of one" })
      .options({ ...storeFlags, ...jsonFlag })
      .option('otlp', { type: 'boolean', describe: 'Print OpenTelemetry spans', conflicts: ['json', 'step'] })
      .option('html', { ...text('html', "Write the run's page to this file"), conflicts: ['json', 'otlp', 'step'] }),

  async handler({ run, step, dir, store, json, otlp, html }) {
    if (html !== undefined) {
      const leftOut = await (await import('../viewer/index.js')).exportRun(run, { dir, store }, html)
      const note = leftOut > 0 ? ` To keep it small, ${count(leftOut)} steps have no input or output in it.` : ''
      return new Screen().print(`Wrote ${html}.${note}`)
    }
    const loaded = await namedRun(run, { dir, store })
    if (otlp) return printJson(toOtlp(loaded))

    const { runLines, stepLines } = await import('./detail-lines.js')
    if (step === undefined) {
      const details = runDetails(loaded)
      return json ? printJson(details) : printResult(runLines(details))
    }
    const details = stepDetails(loaded, findStep(step, allSteps(loaded.history.root), 'a step of this run'))
    return json ? printJson(details) : printResult(stepLines(details))
  },
})
