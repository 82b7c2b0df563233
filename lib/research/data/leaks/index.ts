// Looks for ways in which a split all but gives its labels away.
import { listOf } from '../../../formats/phrases.js'
import { memoize } from '../../../memoize.js'
import { textOf } from '../cells.js'
import { extensionOf } from '../files.js'
import type { Timeline } from '../time.js'
import type { DataWarning, Row } from '../types.js'
import { decidesClass, isSortedByClass, namesClass, sampleOfClasses, separatesClasses } from './classes.js'
import { columnOf, dataOf, neighboursIn, type Check, type SplitRows } from './evidence.js'
import { holdsLabelAtOffset, holdsOtherLabels } from './lags.js'
import { copiesLabel, tracksLabel } from './quantities.js'

const MESSAGES = {
  label_in_text: (columns: string) =>
    `the name of the class is written in ${columns}. Add it to "drop", or give it as "files" if it holds paths.`,
  label_in_feature: (columns: string) =>
    `the label can be read from ${columns} alone, as from a copy of it, or an id that was given out in its order. ` +
    'Add it to "drop", unless it is known before the label is. If it names what several rows share, give it as "group".',
  label_in_other_row: (columns: string) =>
    `another row's label is held in ${columns}, as in a lag or a lead. A script sees all held-out rows at once, so ` +
    'it can look their labels up. Add it to "drop", or split by time and use a lag as long as a held-out set.',
  label_in_extension: (columns: string) =>
    `the extensions of the files in ${columns} tell their classes. Convert all the files to one format.`,
  label_in_order: (columns: string) =>
    `in order of ${columns} the rows are sorted by label, so a row's position gives it away. Split without "time".`,
  sets_overlap: (columns: string) =>
    `the key's sets overlap in ${columns}, so scripts train on what came later. Fix the key, or leave it out.`,
}

type Code = keyof typeof MESSAGES

/** Doubts about a split, one for each kind of leak that it has. They name columns, and never a row or a label. */
export function findLeaks(split: SplitRows): DataWarning[] {
  const { name, parts, features, files, timeline } = split
  const data = dataOf(split)
  const sample = sampleOfClasses(data)
  const separates = separatesClasses(data, sample)
  // A column is doubted once, for the first check that it fails. The lag of a smooth series also tracks its label.
  const checks: [Code, Check][] = [
    ['label_in_text', namesClass(data, sample)],
    ['label_in_other_row', holdsLabelAtOffset(data)],
    ['label_in_other_row', holdsOtherLabels(data)],
    ['label_in_feature', copiesLabel(data)],
    ['label_in_feature', separates],
    ['label_in_feature', decidesClass(data, sample)],
    ['label_in_feature', tracksLabel(data, 0)],
    ['label_in_other_row', tracksLabel(data, -1)],
    ['label_in_other_row', tracksLabel(data, 1)],
  ]

  const doubted = new Map<Code, string[]>()
  const doubt = (code: Code, column: string): unknown =>
    doubted.set(code, [...(doubted.get(code) ?? []), `"${column}"`])
  for (const column of features.filter((each) => each !== files)) {
    const feature = memoize(columnOf(column))
    const [code] = checks.find(([, leaks]) => leaks(feature)) ?? []
    if (code) doubt(code, column)
  }
  if (files && separates(({ cells }) => extensionOf(textOf(cells[files])))) doubt('label_in_extension', files)
  if (timeline && isSortedByClass(data)) doubt('label_in_order', timeline.column)
  if (timeline && overlapInTime(parts, timeline)) doubt('sets_overlap', timeline.column)
  return [...doubted].map(([code, columns]) => ({ code, message: `${name}: ${MESSAGES[code](listOf(columns, 20))}` }))
}

function overlapInTime(parts: readonly Row[][], { timeOf }: Timeline): boolean {
  const ends = parts.flatMap((rows) => [...rows.slice(0, 1), ...rows.slice(-1)])
  return neighboursIn(ends).some(([a, b]) => timeOf(a) > timeOf(b))
}
