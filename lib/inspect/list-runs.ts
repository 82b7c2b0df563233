import path from 'node:path'
import { setImmediate as nextTurn } from 'node:timers/promises'
import { z } from 'zod'
import { periodOf, roundUsd } from '../envelope.js'
import { validate } from '../formats/validate.js'
import { commonSchema, STATUSES, storeFor, type StoreOptions } from '../run/index.js'
import { byNewest, overviewOf, type Overview } from './overview.js'

/** Which runs to list. A run must match all that is given. */
interface ListOptions extends StoreOptions {
  status?: Overview['status'] | readonly Overview['status'][]
  tags?: Record<string, string>
  /** The path of a flow's file, or the name of its function. */
  flow?: string
}

/** What is left of a shared budget in the current period. */
export interface BudgetOverview {
  name: string
  period: string
  max_usd: number
  spent_usd: number
  /** By calls that are in flight, or that a crash has cut off. */
  reserved_usd: number
  left_usd: number
}

const status = z.enum([...STATUSES, 'damaged'])
const filterSchema = z
  .object({
    status: z.union([status, z.array(status)], `it must be one of ${status.options.join(', ')}, or a list of them`),
    tags: commonSchema.shape.tags,
    flow: z.string('it must be a path, or the name of a function'),
  })
  .partial()

/** The runs in `dir`, newest first: the status of each, its spend and what it waits for. The default is `.stepbook`. */
export async function listRuns(options: ListOptions = {}): Promise<Overview[]> {
  validate(filterSchema, options, { code: 'bad_option', placeOf: () => 'listRuns' })
  const store = await storeFor(options)
  const runs: Overview[] = []
  for (const id of await store.ids()) {
    const run = await overviewOf(store, id)
    if (matches(run, options)) runs.push(run)
    // Yield, so that a server stays responsive while many journals are read.
    await nextTurn()
  }
  return runs.sort(byNewest)
}

/** The shared budgets that have been used in their current periods. */
export async function listBudgets(options: StoreOptions): Promise<BudgetOverview[]> {
  const periods = ([undefined, 'month', 'day'] as const).map((per) => periodOf(per, Date.now()))
  const records = await (await storeFor(options)).budgetsIn(periods)
  return records.map(({ name, period, max_usd, total_spent_usd: spent_usd, total_reserved_usd: reserved_usd }) => {
    const left_usd = Math.max(0, roundUsd(max_usd - spent_usd - reserved_usd))
    return { name, period, max_usd, spent_usd, reserved_usd, left_usd }
  })
}

function matches(run: Overview, { status = run.status, tags = {}, flow }: ListOptions): boolean {
  if (flow !== undefined && run.flow !== flow && run.flow !== path.resolve(flow)) return false
  return [status].flat().includes(run.status) && Object.entries(tags).every(([key, value]) => run.tags?.[key] === value)
}
