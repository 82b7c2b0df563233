// What the server sends for the list of runs.
import type { Figures } from '../envelope.js'
import type { BudgetOverview, Overview } from '../inspect/index.js'

export type { BudgetOverview }

/** The list of runs. */
export interface RunList {
  dir: string
  runs: ListedRun[]
  /** The shared budgets that have been used in their current periods, if any have, or why they cannot be read. */
  budgets?: BudgetOverview[]
  budget_error?: string
}

/** A run in the list. A running one has `wakes_at` too, while it only waits. */
export interface ListedRun extends Overview {
  /** The step of an open question, if the run is still running. */
  asking?: string
  /** The names of the messages that it waits for, if there are any. */
  receiving?: string[]
  /** How many steps it has called, if its envelope caps that. */
  step_count?: number
  /** The cap that stopped it. */
  breached?: Figures['cap']
  /** The command line of a wrapped program. */
  command?: string
}
