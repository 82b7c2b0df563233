// Warnings about data that is valid but probably a mistake. No message names a row, since it may be held out.
import { listOf } from '../../formats/phrases.js'
import { groupsOf } from '../statistics.js'
import { isMissing, numberIn, textOf } from './cells.js'
import type { Table } from './types.js'

/** A decimal comma, or marks between thousands. */
const LOCAL_NUMBER = /^[+-]?\d[\d.,\s']*\d$/

export interface DataWarning {
  code: string
  message: string
}

export function dataWarnings({ rows }: Table, file: string, label: string, features: readonly string[]): DataWarning[] {
  const valuesOf = (column: string): string[] => rows.map(({ cells }) => textOf(cells[column]))
  const local = [...features, label].filter((column) => areLocalNumbers(valuesOf(column)))
  const alike = groupsOf([...new Set(valuesOf(label))], (each) => each.toLowerCase()).find(({ length }) => length > 1)
  const warnings: DataWarning[] = []
  if (local.length > 0) {
    const message =
      `${file}: the numbers in ${listOf(local)} have a decimal comma or marks between thousands, so scripts will ` +
      'get them as text. Save them as 1037.75.'
    warnings.push({ code: 'numbers_as_text', message })
  }
  if (alike) {
    const message = `${file}: the labels ${listOf(alike)} differ only in case, and count as different classes.`
    warnings.push({ code: 'labels_alike', message })
  }
  return warnings
}

function areLocalNumbers(values: readonly string[]): boolean {
  const unread = values.filter((value) => !isMissing(value) && numberIn(value) === undefined)
  return unread.some((value) => value.includes(',')) && unread.every((value) => LOCAL_NUMBER.test(value))
}
