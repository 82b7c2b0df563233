import { graphOf, toMermaid } from '../inspect/index.js'
import { namedRun } from '../run/index.js'
import { command, storeFlags, jsonFlag, runArgument } from './flags.js'
import { printJson, printResult } from './screen.js'

export const graphCommand = command({
  command: 'graph [run]',
  describe: 'Print a Mermaid picture of a flow as it ran',
  builder: (yargs) => yargs.positional('run', runArgument).options({ ...storeFlags, ...jsonFlag }),

  async handler({ run, dir, store, json }) {
    const graph = graphOf(await namedRun(run, { dir, store }))
    if (json) return printJson(graph)
    printResult([toMermaid(graph)])
  },
})
