import { graphOf, toMermaid } from '../inspect/index.js'
import { loadRun, locateRun } from '../run/index.js'
import { command, dirFlag, jsonFlag, runArgument } from './flags.js'
import { printJson, printResult } from './screen.js'

export const graphCommand = command({
  command: 'graph [run]',
  describe: 'Print a Mermaid picture of a flow as it ran',
  builder: (yargs) => yargs.positional('run', runArgument).options({ ...dirFlag, ...jsonFlag }),

  async handler({ run, dir, json }) {
    const graph = graphOf(await loadRun(locateRun(run, dir)))
    if (json) return printJson(graph)
    printResult([toMermaid(graph)])
  },
})
