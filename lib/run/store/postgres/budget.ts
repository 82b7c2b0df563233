import type { BudgetJournal, BudgetRecord } from '../../../envelope.js'
import type { Database } from './database.js'

const WHERE = 'from stepbook.shared_budgets where period = $1 and name = $2'
const APPEND = 'insert into stepbook.shared_budgets values ($1, $2, $3, $4) on conflict do nothing returning seq'

/** A shared budget's journal. Of two records with the same number, the table takes one, and the other is made anew. */
export function budgetJournal(database: Database, name: string, period: string): BudgetJournal {
  const key = [period, name]
  const last = async (): Promise<BudgetRecord | undefined> =>
    recordsIn(await database.queryPatiently(`select line ${WHERE} order by seq desc limit 1`, key))[0]
  return {
    read: async () => recordsIn(await database.queryPatiently(`select line ${WHERE} order by seq`, key)),
    last,
    async append(next) {
      for (;;) {
        const before = await last()
        const entry = next(before)
        if (!entry) return undefined
        const record = { ...{ seq: (before?.seq ?? 0) + 1, type: entry.type, at: new Date().toISOString() }, ...entry }
        const row = [...key, record.seq, JSON.stringify(record)]
        if ((await database.queryPatiently(APPEND, row)).length > 0) return record
        // The record that has this number may be this very one, from an attempt whose reply was lost.
        if ((await database.queryPatiently(`select ${WHERE} and seq = $3 and line = $4`, row)).length > 0) return record
      }
    },
  }
}

/** The last record of each budget in each of these periods. */
export async function budgetsIn(database: Database, periods: readonly string[]): Promise<BudgetRecord[]> {
  const sql = `select distinct on (name, period) line from stepbook.shared_budgets where period = any($1)
    order by name, period, seq desc`
  return recordsIn(await database.query(sql, [periods]))
}

function recordsIn(rows: { line: string }[]): BudgetRecord[] {
  return rows.map(({ line }) => JSON.parse(line) as BudgetRecord)
}
