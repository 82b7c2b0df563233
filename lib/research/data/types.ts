export type Format = 'csv' | 'jsonl'

/** The rows of a file, in its order. */
export interface Table {
  format: Format
  columns: string[]
  rows: Row[]
}

export interface Row {
  /** Where the row ends in its file, counted from 1. */
  line: number
  /** From CSV, every value is text. */
  cells: Record<string, unknown>
}

/** Its message names no row and no held-out label. */
export interface DataWarning {
  code: string
  message: string
}
