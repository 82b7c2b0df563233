import { StepbookError } from '../../errors.js'
import { listOf } from '../../formats/phrases.js'
import { z } from '../../index.js'
import { cellReader } from '../data/cells.js'
import { readLabels, ROW_ID, type LabelRow, type DataSplit, type HeldOut } from '../data/store.js'
import type { Metric } from '../metrics.js'
import { bootstrap, groupsOf } from '../statistics.js'
import type { Measured } from './options.js'

/** Resampling fewer rows or groups than this gives an interval that is far too narrow. */
const MIN_CLUSTERS = 8

/** What a commit scored on one set. */
export interface Measurement {
  score: number
  /** Only for the test set, and only if the harness did the scoring and had enough to resample. */
  interval?: [number, number]
}

/** A row of the file that scripts write. */
export type Prediction = { [ROW_ID]: number; prediction: unknown }

/** Refuses held-out labels that the metric cannot score, before anything is spent on them. */
export function checkLabels(runFolder: string, { data, metric }: Measured): void {
  for (const set of ['validation', 'test'] as const) {
    const labels = labelsOf(readLabels(runFolder, data, set), metric, data)
    if (Number.isFinite(metric.score(labels.map((label) => ({ label, prediction: label }))))) continue
    const advice = 'It may hold a single class: split by stratum, or add rows.'
    throw new StepbookError('bad_labels', `${metric.name} has no value on the ${set} set of ${data.source}. ${advice}`)
  }
}

/** The schema of a predictions file: one valid prediction for each of `count` rows. */
export function predictionsSchema({ prediction }: Metric, count: number): z.ZodType<Prediction[]> {
  return z.array(z.object({ [ROW_ID]: z.int(), prediction })).superRefine((rows, context) => {
    const given = new Set(rows.map((row) => row[ROW_ID]))
    const absent = Array.from({ length: count }, (_, id) => id).filter((id) => !given.has(id))
    if (absent.length === 0 && rows.length === count) return
    const found = absent.length > 0 ? `none for ${listOf(absent.map(String))}` : `${rows.length} rows`
    context.addIssue(`It needs one row for each ${ROW_ID} from 0 to ${count - 1}, but has ${found}`)
  })
}

/** Scores predictions that fit `predictionsSchema`. */
export async function score(
  predictions: readonly Prediction[],
  labelRows: readonly LabelRow[],
  { data, metric }: Measured,
  split: HeldOut,
): Promise<Measurement> {
  const labels = labelsOf(labelRows, metric, data)
  const pairs = predictions
    .toSorted((a, b) => a[ROW_ID] - b[ROW_ID])
    .map(({ prediction }, id) => ({ label: labels[id], prediction }))
  const score = metric.score(pairs)
  if (split === 'validation') return { score }
  const clusters = groupsOf(pairs, (_pair, id) => labelRows[id]?.group ?? id)
  if (clusters.length < MIN_CLUSTERS) return { score }
  return { score, interval: await bootstrap(clusters, (sample) => metric.score(sample)) }
}

function labelsOf(labelRows: readonly LabelRow[], metric: Metric, { source }: DataSplit): unknown[] {
  const read = cellReader(metric.label)
  return labelRows.map(({ line, label }) => {
    const parsed = metric.label.safeParse(read(label))
    if (parsed.success) return parsed.data
    const why = `${metric.name} cannot score the label "${label}". ${parsed.error.issues[0]?.message}`
    throw new StepbookError('bad_labels', `${source}, line ${line}: ${why}. Fix it, or choose another metric.`)
  })
}
