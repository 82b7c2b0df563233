// Warnings about data that is valid but probably a mistake. No message names a row, since it may be held out.
import { listOf } from '../../formats/phrases.js'
import { groupsOf } from '../statistics.js'
import { isMissing, numberIn, textOf } from './cells.js'
import { dateIn } from './time.js'
import type { DataWarning, Row, Table } from './types.js'

/** A decimal comma, or marks between thousands. */
const LOCAL_NUMBER = /^[+-]?\d[\d.,\s']*\d$/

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

/** For sets that a key has made, and that follow each other in a column of dates. */
export function shuffledTimeWarnings({ columns }: Table, file: string, parts: readonly Row[][]): DataWarning[] {
  const isChronological = (column: string): boolean => {
    let latest = -Infinity
    return parts.every((rows) => {
      const before = latest
      return rows.every(({ cells }) => {
        const time = dateIn(textOf(cells[column]))?.value ?? NaN
        latest = Math.max(latest, time)
        return time > before
      })
    })
  }
  const column = columns.find(isChronological)
  if (column === undefined) return []
  const message =
    `${file}: the sets follow each other in "${column}", but their rows are shuffled. ` +
    `To keep them in order, give time: "${column}".`
  return [{ code: 'time_shuffled', message }]
}

function areLocalNumbers(values: readonly string[]): boolean {
  const unread = values.filter((value) => !isMissing(value) && numberIn(value) === undefined)
  return unread.some((value) => value.includes(',')) && unread.every((value) => LOCAL_NUMBER.test(value))
}
