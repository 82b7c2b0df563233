/* eslint-disable @typescript-eslint/require-await -- The file system answers at once, but a store need not. */
import fs from 'node:fs'
import path from 'node:path'
import type { BudgetEntry, BudgetJournal, BudgetRecord } from '../../envelope.js'
import { Refusal } from '../../errors.js'
import { JournalReader, lastLineOf, lastRecordOf, syncFolder, writeFailure } from '../../journal.js'
import { budgetsFolder, createFolder } from './layout.js'
import { Lock } from './lock.js'

/**
 * A shared budget's journal, as a file that its runs append to under a lock. A line that a crash has torn was never
 * acted on, and the next writer drops it.
 */
export class FolderBudget implements BudgetJournal {
  private readonly folder: string
  private readonly file: string

  constructor(
    private readonly dir: string,
    name: string,
    period: string,
  ) {
    this.folder = path.join(budgetsFolder(dir), encodeURIComponent(name).replace(/^\./, '%2E'))
    this.file = path.join(this.folder, `${period}.ndjson`)
  }

  async read(): Promise<BudgetRecord[]> {
    if (!fs.existsSync(this.file)) return []
    const reader = new JournalReader(this.file)
    const records = [...reader.batchesSync()].flat()
    reader.assertUndamaged()
    return records as BudgetRecord[]
  }

  async last(): Promise<BudgetRecord | undefined> {
    return lastIn(this.file)
  }

  append(next: (last: BudgetRecord | undefined) => BudgetEntry | undefined): Promise<BudgetRecord | undefined> {
    if (!fs.existsSync(this.folder)) createFolder(this.dir, this.folder)
    return Lock.briefly(this.folder, () => {
      const last = lastIn(this.file)
      const entry = next(last)
      if (!entry) return undefined
      const record = { ...{ seq: (last?.seq ?? 0) + 1, type: entry.type, at: new Date().toISOString() }, ...entry }
      this.write(record)
      return record
    })
  }

  private write(record: BudgetRecord): void {
    try {
      if (fs.existsSync(this.file)) fs.truncateSync(this.file, lastLineOf(this.file).end)
      fs.appendFileSync(this.file, `${JSON.stringify(record)}\n`, { mode: 0o600, flush: true })
      if (record.seq === 1) syncFolder(this.folder)
    } catch (error) {
      throw writeFailure(this.file, error)
    }
  }
}

/** The last record of each budget in each of these periods. */
export function budgetsIn(dir: string, periods: readonly string[]): BudgetRecord[] {
  const folder = budgetsFolder(dir)
  const names = fs.existsSync(folder) ? fs.readdirSync(folder).sort() : []
  return names.flatMap((name) => periods.flatMap((period) => lastIn(path.join(folder, name, `${period}.ndjson`)) ?? []))
}

function lastIn(file: string): BudgetRecord | undefined {
  if (!fs.existsSync(file) || lastLineOf(file).end === 0) return undefined
  const record = lastRecordOf(file) as Partial<BudgetRecord> | undefined
  if (typeof record?.total_spent_usd === 'number' && typeof record.total_reserved_usd === 'number')
    return record as BudgetRecord
  throw new Refusal('damaged_journal', `${file}: its last line is not a record of a budget. Remove that line.`)
}
