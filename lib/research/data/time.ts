// Reads a column of times, and a gap between two of them, as numbers on one scale.
import { clip } from '../../formats/phrases.js'
import { groupsOf, MIN_CLUSTERS } from '../statistics.js'
import { numberIn, textOf } from './cells.js'
import { badSplit } from './errors.js'
import type { Row } from './types.js'

const ISO_DATE = /^(\d{4})-(\d\d)(?:-(\d\d)(?:[T ](\d\d:\d\d)(:\d\d)?(\.\d+)? ?(Z|[+-]\d\d(?::?\d\d)?)?)?)?$/
/** Such numbers are in the right order, but the day after 20240131 is 70 away. */
const DATE_AS_NUMBER = /^(19|20)\d\d(0[1-9]|1[0-2])([0-2]\d|3[01])$/
const MILLISECONDS: Record<string, number> = { second: 1e3, minute: 6e4, hour: 36e5, day: 864e5, week: 6048e5 }

/** Months and years are left out, since their length varies. */
export const DURATION = /^(\d+(?:\.\d+)?) ?(second|minute|hour|day|week)s?$/

interface Time {
  kind: 'a number' | 'a date without a time zone' | 'a date with a time zone'
  value: number
}

/** When each row happened, and the gap in the same unit. */
export interface Timeline {
  column: string
  timeOf: (row: Row) => number
  gap: number
}

/** Reads every row's time, or throws `bad_split` if their order, or the unit of the gap, is open to doubt. */
export function readTimeline(rows: readonly Row[], column: string, gap: number | string = 0, file: string): Timeline {
  const times = new Map<Row, number>()
  let kind: Time['kind'] | undefined
  for (const row of rows) {
    const text = textOf(row.cells[column])
    const time = timeIn(text)
    const place = `${file}, line ${row.line}: "${column}" is`
    if (!time) {
      const advice = 'Write a number, or an ISO date such as 2024-03-01 or 2024-03-01T14:30:00Z.'
      throw badSplit(`${place} "${clip(text, 40)}". ${advice} Other dates can be read in more than one way.`)
    }
    kind ??= time.kind
    if (time.kind !== kind) throw badSplit(`${place} ${time.kind}, but it began with ${kind}. Write all alike.`)
    times.set(row, time.value)
  }

  const timeOf = (row: Row): number => times.get(row) ?? NaN
  if (gap === 0) return { column, timeOf, gap }
  const holds = `${file}: "${column}" holds`
  if (kind !== 'a number') {
    if (typeof gap === 'number') throw badSplit(`${holds} dates, so gap needs a unit, as in "${gap} days".`)
    const [, count, unit = ''] = DURATION.exec(gap) ?? []
    return { column, timeOf, gap: Number(count) * (MILLISECONDS[unit] ?? NaN) }
  }
  if (rows.every(({ cells }) => DATE_AS_NUMBER.test(textOf(cells[column])))) {
    throw badSplit(`${holds} dates written as numbers, in which a gap cannot be measured. Write them as 2024-03-01.`)
  }
  if (typeof gap === 'string') throw badSplit(`${holds} numbers, so gap must be a number in the same unit.`)
  return { column, timeOf, gap }
}

/**
 * Names consecutive blocks of rows that are in time order, for a bootstrap that draws blocks whole. Their length and
 * their number both grow as the root of the number of times. A name is unique across folds.
 */
export function timeBlocks(rows: readonly Row[], { timeOf }: Timeline): (row: Row) => string {
  const times = [...new Set(rows.map(timeOf))]
  const count = Math.max(MIN_CLUSTERS, Math.floor(Math.sqrt(times.length)))
  const blocks = groupsOf(times, (_time, index) => Math.floor((index * count) / times.length))
  const starts = new Map(blocks.flatMap((block) => block.map((time) => [time, block[0]])))
  return (row) => String(starts.get(timeOf(row)))
}

function timeIn(text: string): Time | undefined {
  const value = numberIn(text)
  return value !== undefined && Number.isFinite(value) ? { kind: 'a number', value } : dateIn(text)
}

/** A date without a zone is read as UTC, so that the split is the same on every machine. */
export function dateIn(text: string): Time | undefined {
  const match = ISO_DATE.exec(text)
  if (!match) return undefined
  const [, year, month, day = '01', clock = '00:00', seconds = ':00', fraction = '', zone] = match
  const offset = !zone || zone === 'Z' ? 'Z' : `${zone.slice(0, 3)}:${zone.length > 3 ? zone.slice(-2) : '00'}`
  const value = Date.parse(`${year}-${month}-${day}T${clock}${seconds}${offset}`) + 1000 * Number(fraction)
  // The parser takes 30 February for a day in March.
  if (Number.isNaN(value) || new Date(`${year}-${month}-${day}`).getUTCDate() !== Number(day)) return undefined
  return { kind: zone ? 'a date with a time zone' : 'a date without a time zone', value }
}
