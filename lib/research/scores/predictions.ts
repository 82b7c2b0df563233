// `score: { data, metric }`. The scripts write predictions, and the flow's own process scores them.
import { listOf } from '../../formats/phrases.js'
import { step, StepbookError, z, type StepContext } from '../../index.js'
import { DATA_FOLDER } from '../climb/checkouts.js'
import { contractOf, intervalOf, type Harness, type Measurement, type Part, type Sample } from '../climb/harness.js'
import type { ClimbOptions, Measured } from '../climb/options.js'
import { violated } from '../contract/violation.js'
import { cellReader } from '../data/cells.js'
import { describeData, readLabels, ROW_ID, type DataSplit, type LabelRow } from '../data/store.js'
import type { Metric } from '../metrics.js'
import { clustersOf, furnishSets, sourcesOf } from './split.js'

const RESULT = 'predictions.csv'

/** A row of the file that scripts write. */
type Prediction = { [ROW_ID]: number; prediction: unknown }

export function predictionsHarness(options: ClimbOptions, { data, metric }: Measured): Harness<Prediction[]> {
  const flags = { 'data-path': { about: describeData(data), value: DATA_FOLDER } }

  function sampleOf(predictions: readonly unknown[], { set, fold }: Part, { runFolder }: StepContext): Sample {
    const labelRows = readLabels(runFolder, data, set, fold)
    const pairs = labelsOf(labelRows, metric, data).map((label, id) => ({ label, prediction: predictions[id] }))
    return {
      clusters: clustersOf(labelRows),
      scoreOf: (rows) => metric.score(rows.flatMap((id) => pairs[id] ?? [])),
    }
  }

  return {
    metric: metric.name,
    direction: metric.direction,
    perfect: metric.perfect,
    data,
    secrets: sourcesOf(data),
    result: RESULT,
    check: (context) => checkLabels(data, metric, context),
    furnish: (part) => furnishSets(data, part),
    contractFor: (part) =>
      contractOf(options, part.set, {
        flags,
        result: { file: RESULT, schema: predictionsSchema(metric, rowsOf(data, part)) },
      }),

    async score(trained) {
      const { set, commit, start } = trained
      const predictions = trained.value.toSorted((a, b) => a[ROW_ID] - b[ROW_ID]).map(({ prediction }) => prediction)
      const sample = (context: StepContext): Sample => sampleOf(predictions, trained, context)
      const input = { split: set, testDigest: set === 'test' ? data.testDigest : undefined }
      const value = await step('score', input, async (_input, context): Promise<Measurement> => {
        const examples = sample(context)
        const score = await examples.scoreOf([...predictions.keys()])
        return { score, interval: set === 'test' ? await intervalOf(examples) : undefined }
      }).catch((error: unknown) => {
        // The metric has scored the baseline, so these predictions are at fault. Its error may quote a label.
        if (commit === start || set === 'test' || error instanceof StepbookError) throw error
      })
      if (!value) return violated('malformed', `The ${metric.name} of ${RESULT} could not be computed.`)
      if (!Number.isFinite(value.score))
        return violated('not_finite', `The ${metric.name} of ${RESULT} is ${value.score}.`)
      const isConstant = new Set(predictions.map((each) => JSON.stringify(each))).size === 1
      return { ok: true, value: { ...value, isConstant, sample } }
    },
  }
}

/** The schema of a predictions file: one valid prediction for each of `count` rows. */
function predictionsSchema({ prediction }: Metric, count: number): z.ZodType<Prediction[]> {
  return z.array(z.object({ [ROW_ID]: z.int(), prediction })).superRefine((rows, context) => {
    const given = new Set(rows.map((row) => row[ROW_ID]))
    const absent = Array.from({ length: count }, (_, id) => id).filter((id) => !given.has(id))
    if (absent.length === 0 && rows.length === count) return
    const found = absent.length > 0 ? `none for ${listOf(absent.map(String))}` : `${rows.length} rows`
    context.addIssue(`It needs one row for each ${ROW_ID} from 0 to ${count - 1}, but has ${found}`)
  })
}

function rowsOf({ rows, foldRows }: DataSplit, { set, fold }: Part): number {
  return (set === 'validation' && foldRows?.[fold]) || rows[set]
}

/** Refuses labels that do not fit the metric, and a set of one class if the metric has no value for that. */
async function checkLabels(data: DataSplit, metric: Metric, context: StepContext): Promise<void> {
  const folds = Array.from({ length: data.folds ?? 1 }, (_, fold): Part => ({ set: 'validation', fold }))
  for (const part of [...folds, { set: 'test', fold: 0 } as const]) {
    const labels = labelsOf(readLabels(context.runFolder, data, part.set, part.fold), metric, data)
    // Only then can the labels stand in for predictions. A perfect score may well be infinite, as a PSNR is.
    if (new Set(labels).size > 1 || !metric.prediction.safeParse(labels[0]).success) continue
    if (!Number.isNaN(await metric.score(labels.map((label) => ({ label, prediction: label }))))) continue
    const advice = 'It holds a single class: split by stratum, or add rows.'
    throw new StepbookError(
      'bad_labels',
      `${metric.name} has no value on the ${part.set} set of ${data.source}. ${advice}`,
    )
  }
}

function labelsOf(labelRows: readonly LabelRow[], metric: Metric, data: DataSplit): unknown[] {
  const read = cellReader(metric.label)
  return labelRows.map(({ line, label }) => {
    const parsed = metric.label.safeParse(read(label))
    if (parsed.success) return parsed.data
    const why = `${metric.name} cannot score the label "${label}". ${parsed.error.issues[0]?.message}`
    throw new StepbookError('bad_labels', `${data.source}, line ${line}: ${why}. Fix it, or choose another metric.`)
  })
}
