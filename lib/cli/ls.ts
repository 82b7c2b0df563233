import { formatSpend } from '../envelope.js'
import { age, count } from '../formats/numbers.js'
import { overviews, type Overview } from '../inspect/index.js'
import { DEFAULT_DIR } from '../run/index.js'
import { displayPath, statusCell } from './format.js'
import { command, dirFlag, jsonFlag } from './flags.js'
import { printJson, printResult, Screen } from './screen.js'
import { table, type Cell } from './table.js'

export const lsCommand = command({
  command: 'ls',
  describe: 'List the runs, newest first',
  builder: (yargs) => yargs.options({ ...dirFlag, ...jsonFlag }),

  handler({ dir = DEFAULT_DIR, json }) {
    const runs = overviews(dir)
    if (json) return printJson(runs)
    if (runs.length === 0) return new Screen().print(`There are no runs in ${dir}.`)
    printResult(table(['ID', 'FLOW', 'STATUS', 'STEP', 'SPEND', 'AGE'], rowsOf(runs)))
    new Screen().print(...runs.flatMap(({ error }) => error ?? []))
  },
})

/** The completed runs of a sweep share one row, so that they do not bury the rest. */
function rowsOf(runs: Overview[]): Cell[][] {
  const folded = new Map<string, Overview[]>()
  const groups: Overview[][] = []
  for (const run of runs) {
    const sweep = run.status === 'completed' ? run.sweep : undefined
    const group = (sweep !== undefined && folded.get(sweep)) || []
    if (group.push(run) === 1) groups.push(group)
    if (sweep !== undefined) folded.set(sweep, group)
  }
  return groups.flatMap(([run, ...more]) => {
    if (!run) return []
    const step = `${count(more.length + 1)} runs of a sweep`
    return [rowOf(more.length === 0 ? run : { ...run, id: `${run.sweep}-*`, step, spend: null })]
  })
}

function rowOf({ id, flow, status, step, spend, started_at, target }: Overview): Cell[] {
  return [
    id,
    flow === null ? '' : displayPath(flow),
    statusCell(status),
    target === undefined ? (step ?? '') : `on ${target}`,
    spend ? formatSpend(spend) : '',
    age(started_at),
  ]
}
