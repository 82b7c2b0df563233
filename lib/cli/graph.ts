import { locateRun, readRecording } from '../run/recording.js'
import { command, dirFlag, jsonFlag, runArgument } from './flags.js'
import { printJson, printResult } from './screen.js'

export const graphCommand = command({
  command: 'graph [run]',
  describe: 'Print a Mermaid picture of a flow as it ran',
  builder: (yargs) => yargs.positional('run', runArgument).options({ ...dirFlag, ...jsonFlag }),

  async handler({ run, dir, json }) {
    const graph = (await import('../inspect/graph.js')).graphOf(await readRecording(locateRun(run, dir)))
    if (json) return printJson(graph)
    printResult([(await import('../inspect/mermaid.js')).toMermaid(graph)])
  },
})
