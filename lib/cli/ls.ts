import { formatSpend } from '../envelope.js'
import { age, count, dollars, fromNow } from '../formats/numbers.js'
import { listBudgets, listRuns, type BudgetOverview, type Overview } from '../inspect/index.js'
import { DEFAULT_DIR, STATUSES } from '../run/index.js'
import { displayPath, statusCell } from './format.js'
import { command, jsonFlag, repeated, storeFlags, tagsOf, text } from './flags.js'
import { printJson, printResult, Screen, type Line } from './screen.js'
import { table, type Cell } from './table.js'

export const lsCommand = command({
  command: 'ls',
  describe: 'List the runs, newest first',
  builder: (yargs) =>
    yargs.options({
      status: { ...repeated('Only runs with this status'), choices: [...STATUSES, 'damaged' as const] },
      tag: repeated('KEY=VALUE: only runs with this tag'),
      flow: text('flow', "Only this flow's runs: its file, or the name of its function"),
      budgets: { type: 'boolean', describe: 'List only the shared budgets', conflicts: ['status', 'tag', 'flow'] },
      ...storeFlags,
      ...jsonFlag,
    }),

  async handler(args) {
    const { dir = DEFAULT_DIR, store, json, status, flow } = args
    if (args.budgets) {
      const budgets = await listBudgets({ dir, store })
      return json ? printJson(budgets) : printResult(budgetTable(budgets))
    }
    const filter = { status, flow, tags: tagsOf(args) }
    const runs = await listRuns({ dir, store, ...filter })
    if (json) return printJson(runs)
    const isFiltered = Object.values(filter).some((each) => each !== undefined)
    if (runs.length === 0)
      return new Screen().print(
        `There are no ${isFiltered ? 'such ' : ''}runs in ${store === undefined ? dir : 'that store'}.`,
      )
    printResult(table(['ID', 'FLOW', 'STATUS', 'STEP', 'SPEND', 'AGE'], rowsOf(runs)))
    const budgets = isFiltered ? [] : await listBudgets({ dir, store })
    if (budgets.length > 0) printResult(['', ...budgetTable(budgets)])
    new Screen().print(...runs.flatMap(({ error }) => error ?? []))
  },
})

function budgetTable(budgets: BudgetOverview[]): Line[] {
  const rows = budgets.map(({ name, period, left_usd, max_usd, spent_usd, reserved_usd }) => [
    name,
    period,
    ...[left_usd, max_usd, spent_usd, reserved_usd].map(dollars),
  ])
  return table(['SHARED BUDGET', 'PERIOD', 'LEFT', 'OF', 'SPENT', 'RESERVED'], rows)
}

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

function rowOf({ id, flow, status, step, spend, started_at, target, wakes_at }: Overview): Cell[] {
  const where = [step, wakes_at && `(${fromNow(wakes_at)})`].filter(Boolean).join(' ')
  return [
    id,
    flow === null ? '' : displayPath(flow),
    statusCell(status),
    target === undefined ? where : `on ${target}`,
    spend ? formatSpend(spend) : '',
    age(started_at),
  ]
}
