import type { Overview } from '../inspect/overview.js'
import { DEFAULT_DIR } from '../run/folder.js'
import { age, brieflySpent, nearby, statusCell } from './figures.js'
import { command, dirFlag, jsonFlag } from './flags.js'
import { printJson, printResult, Screen } from './screen.js'
import { table, type Cell } from './table.js'

export const lsCommand = command({
  command: 'ls',
  describe: 'List the runs, newest first',
  builder: (yargs) => yargs.options({ ...dirFlag, ...jsonFlag }),

  async handler({ dir = DEFAULT_DIR, json }) {
    const runs = (await import('../inspect/overview.js')).overviews(dir)
    if (json) return printJson(runs)
    if (runs.length === 0) return new Screen().print(`There are no runs in ${dir}.`)
    printResult(table(['ID', 'FLOW', 'STATUS', 'STEP', 'SPEND', 'AGE'], runs.map(rowOf)))
    new Screen().print(...runs.flatMap(({ error }) => error ?? []))
  },
})

function rowOf({ id, flow, status, step, spend, started_at, target }: Overview): Cell[] {
  return [
    id,
    flow === null ? '' : nearby(flow),
    statusCell(status),
    target === undefined ? (step ?? '') : `on ${target}`,
    spend ? brieflySpent(spend) : '',
    age(started_at),
  ]
}
