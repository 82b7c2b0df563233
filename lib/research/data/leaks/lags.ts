// Checks for a feature that holds the label of another row.
import { groupsOf } from '../../statistics.js'
import { textOf } from '../cells.js'
import type { Row } from '../types.js'
import { MIN_EVIDENCE, mostly, neighboursIn, type Check, type Data, type Value } from './evidence.js'

/** More than for other leaks, since a lag column is also wrong wherever one series ends and the next begins. */
const MAX_LAG_MISTAKES = 0.15
/** In rows. It covers a year of days. */
const MAX_LAG = 400
/** The same within one of several series, whose key is looked for among so many of the first columns. */
const [MAX_LAG_IN_SERIES, MAX_KEYS] = [31, 10]

/** The feature equals the label of the row that is a fixed number of rows away: in the source, in time, or in its series. */
export function holdsLabelAtOffset(data: Data): Check {
  const { rows, ordered, positions, labelOf } = data
  const known = new Set(rows.map(labelOf))

  const checkIn = (order: readonly Row[], maxLag: number): Check => {
    const reach = Math.min(maxLag, Math.floor(rows.length / 4))
    const offsets = Array.from({ length: reach }, (_, index) => [-1 - index, 1 + index]).flat()
    const labels = order.map(labelOf)
    return (feature) => {
      const probes = positions
        .map((index) => ({ index, value: feature(order[index] as Row) }))
        .filter(({ value }) => value !== '')
      if (!mostly(probes, ({ value }) => known.has(value), MAX_LAG_MISTAKES)) return false
      const differing = probes.filter(({ index, value }) => value !== labels[index])
      return offsets.some((offset) => {
        const fits = ({ index, value }: (typeof probes)[number]): boolean => value === (labels[index + offset] ?? value)
        if (!mostly(probes, fits, (MAX_LAG_MISTAKES * differing.length) / probes.length)) return false
        // Twice the usual evidence, since many offsets are tried.
        const telling = differing.filter(({ index, value }) => value === labels[index + offset])
        return (
          telling.length >= 2 * MIN_EVIDENCE &&
          telling.some(({ index }) => reveals(data, order[index] as Row, order[index + offset] as Row))
        )
      })
    }
  }
  const checks = [
    ...[...new Set([rows, ordered])].map((order) => checkIn(order, MAX_LAG)),
    ...ordersBySeries(data).map((order) => checkIn(order, MAX_LAG_IN_SERIES)),
  ]
  return (feature) => checks.some((check) => check(feature))
}

/** For each column that could name a series, such as a shop, the rows of one series after those of another. */
function ordersBySeries({ ordered, group, features }: Data): Row[][] {
  return [...new Set([group ?? [], features.slice(0, MAX_KEYS)].flat())]
    .map((key) => groupsOf(ordered, ({ cells }) => textOf(cells[key])))
    .filter(({ length }) => length > 1 && length < ordered.length * MAX_LAG_MISTAKES)
    .map((series) => series.flat())
}

/** The feature's values are other rows' labels, wherever those lie. The labels must be too precise to match by luck. */
export function holdsOtherLabels(data: Data): Check {
  const { rows, positions, classes, labelOf } = data
  const owners = new Map(classes.map((members) => [labelOf(members[0] as Row), members]))
  const isMostlyUnique = classes.filter(({ length }) => length === 1).length > rows.length / 2
  if (!isMostlyUnique || !isSparse([...owners.keys()])) return () => false
  return (feature) => {
    const present = positions.flatMap((index) => rows[index] ?? []).filter((row) => feature(row) !== '')
    const othersOf = (row: Row): Row[] => owners.get(feature(row))?.filter((owner) => owner !== row) ?? []
    return (
      mostly(present, (row) => othersOf(row).length > 0, MAX_LAG_MISTAKES) &&
      new Set(present.map(feature)).size >= Math.max(2 * MIN_EVIDENCE, present.length / 2) &&
      present.some((row) => othersOf(row).length > 0 && othersOf(row).every((owner) => reveals(data, row, owner)))
    )
  }
}

/** Whether most numbers that could lie between these do not. Ranks, for one, would match any column of ids. */
function isSparse(values: readonly Value[]): boolean {
  const numbers = values.filter((value) => typeof value === 'number').sort((a, b) => a - b)
  const steps = neighboursIn(numbers)
    .map(([a, b]) => b - a)
    .sort((a, b) => a - b)
  return (steps[steps.length >> 1] ?? 0) > 2.5 * (steps[0] ?? 0)
}

/** Whether a script that sees `row` could use the label of `owner`. In time, that of an earlier set is known anyway. */
function reveals({ timeline, partOf }: Data, row: Row, owner: Row): boolean {
  return !timeline || (partOf.get(owner) ?? 0) >= Math.max(1, partOf.get(row) ?? Infinity)
}
