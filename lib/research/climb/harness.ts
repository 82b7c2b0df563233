import { StepbookError } from '../../errors.js'
import { listOf } from '../../formats/phrases.js'
import { readJournal, step, z, type StepContext } from '../../index.js'
import { violated, type Outcome } from '../contract/violation.js'
import { cellReader } from '../data/cells.js'
import { readAnswers, ROW_ID, type Answer, type DataSplit, type HeldOut } from '../data/store.js'
import type { Direction, Metric } from '../metrics.js'
import { scriptContract, type Contract, type ContractDefinition } from '../script-contract.js'
import { bootstrap, groupsOf } from '../statistics.js'
import { DATA_FOLDER } from './checkouts.js'
import type { ClimbOptions, Measured, SelfReported } from './options.js'

const FLAGS = {
  seed: { about: 'Take all randomness from it.' },
  split: { about: 'The held-out set to evaluate: `validation`, or once at the end `test`.' },
}

/** Resampling fewer rows or groups than this gives an interval that is far too narrow. */
const FEWEST_CLUSTERS = 8

export interface Measurement {
  score: number
  /** Only for the test set, and only if the harness did the scoring and had enough to resample. */
  interval?: [number, number]
}

/** The fixed part of a climb, which no experiment can change. */
export interface Harness {
  metric: string
  direction: Direction
  data?: DataSplit
  resultFile: string
  contractText: string
  /** Runs the scripts in a checkout that it asks for, and scores them, in steps. */
  measure(checkout: () => Promise<string>, split: HeldOut, seed: number): Promise<Outcome<Measurement>>
}

type Scripts = ClimbOptions['contract']
type Prediction = { [ROW_ID]: number; prediction: unknown }

export function harnessFor({ contract, score }: ClimbOptions): Harness {
  return 'data' in score ? measuring(contract, score) : trusting(contract, score)
}

/** Refuses held-out labels that the metric cannot score, before anything is spent on them. */
export function checkLabels(runFolder: string, { data, metric }: Measured): void {
  for (const set of ['validation', 'test'] as const) {
    const labels = labelsOf(readAnswers(runFolder, data, set), metric, data)
    if (Number.isFinite(metric.score(labels.map((label) => ({ label, prediction: label }))))) continue
    const advice = 'It may hold a single class: split by stratum, or add rows.'
    throw new StepbookError('bad_labels', `${metric.name} has no value on the ${set} set of ${data.source}. ${advice}`)
  }
}

function measuring(scripts: Scripts, { data, metric }: Measured): Harness {
  const resultFile = 'predictions.csv'
  const flags = { 'data-path': { about: describe(data), value: DATA_FOLDER }, ...FLAGS }
  const contractFor = (set: HeldOut): Contract<Prediction[]> =>
    contractOf(scripts, flags, { file: resultFile, schema: predictionsSchema(metric, data.rows[set]) })

  return {
    metric: metric.name,
    direction: metric.direction,
    data,
    resultFile,
    contractText: contractFor('validation').text,
    async measure(checkout, split, seed) {
      const ran = await runUnbroken(contractFor(split), checkout, { seed, split })
      if (!ran.ok) return ran
      const input = { split, testDigest: split === 'test' ? data.testDigest : undefined }
      const value = await step('score', input, (_input, { runFolder }) =>
        score(ran.value, readAnswers(runFolder, data, split), { data, metric }, split),
      )
      if (Number.isFinite(value.score)) return { ok: true, value }
      return violated('not_finite', `The ${metric.name} of ${resultFile} is ${value.score}.`)
    },
  }
}

function trusting(scripts: Scripts, { selfReported, direction, range }: SelfReported): Harness {
  const resultFile = 'eval_results.json'
  const number = range ? z.number().min(range[0]).max(range[1]) : z.number()
  const schema = z.object({ score: number.describe(`the ${selfReported} on the set that --split names`) })
  const contract = contractOf(scripts, FLAGS, { file: resultFile, schema })
  return {
    metric: selfReported,
    direction,
    resultFile,
    contractText: contract.text,
    measure: (checkout, split, seed) => runUnbroken(contract, checkout, { seed, split }),
  }
}

/** A script that was cut off runs again among what it left, such as a checkpoint. That result is not the commit's. */
async function runUnbroken<Value>(
  contract: Contract<Value>,
  checkout: () => Promise<string>,
  flags: { seed: number; split: HeldOut },
): Promise<Outcome<Value>> {
  for (;;) {
    const outcome = await contract.run('run', flags, { workspace: await checkout() })
    if (!(await step('was-cut-off', wasCutOff))) return outcome
  }
}

/** Whether a script of the run that came just before this step was started twice. */
async function wasCutOff(_input: null, { id, runFolder }: StepContext): Promise<boolean> {
  const run = id.replace(/was-cut-off(?=(#\d+)?$)/, 'run')
  const started = (await readJournal(runFolder)).flatMap((record) =>
    record.type === 'start' && record.kind === 'exec' && record.id.startsWith(`${run}/`) ? record.id : [],
  )
  return new Set(started).size < started.length
}

function contractOf<Value>(
  scripts: Scripts,
  own: NonNullable<Scripts['flags']>,
  result: ContractDefinition<Value>['result'],
): Contract<Value> {
  const unfit = Object.entries(scripts.flags ?? {}).find(([name, flag]) => name in own || flag.value === undefined)
  if (unfit) {
    const rule = `It sets ${listOf(Object.keys(own))} itself, and any other flag needs a value.`
    throw new StepbookError('bad_option', `a climb cannot take the flag "${unfit[0]}". ${rule}`)
  }
  return scriptContract({ ...scripts, flags: { ...own, ...scripts.flags }, result })
}

function describe({ format, features, label, rows }: DataSplit): string {
  return (
    `A folder with \`train.${format}\` (${rows.train} rows) and \`SPLIT.${format}\`. Both have the columns ${ROW_ID}, ` +
    `${listOf(features, 40)}. Only the first has the label, ${label}. Predict it for every row of the second.`
  )
}

function predictionsSchema({ prediction }: Metric, count: number): z.ZodType<Prediction[]> {
  return z.array(z.object({ [ROW_ID]: z.int(), prediction })).superRefine((rows, context) => {
    const given = new Set(rows.map((row) => row[ROW_ID]))
    const absent = Array.from({ length: count }, (_, id) => id).filter((id) => !given.has(id))
    if (absent.length === 0 && rows.length === count) return
    const found = absent.length > 0 ? `none for ${listOf(absent.map(String))}` : `${rows.length} rows`
    context.addIssue(`It needs one row for each ${ROW_ID} from 0 to ${count - 1}, but has ${found}`)
  })
}

async function score(
  predictions: readonly Prediction[],
  answers: readonly Answer[],
  { data, metric }: Measured,
  split: HeldOut,
): Promise<Measurement> {
  const labels = labelsOf(answers, metric, data)
  const pairs = predictions
    .toSorted((a, b) => a[ROW_ID] - b[ROW_ID])
    .map(({ prediction }, id) => ({ label: labels[id], prediction }))
  const score = metric.score(pairs)
  if (split === 'validation') return { score }
  const clusters = groupsOf(pairs, (_pair, id) => answers[id]?.group ?? id)
  if (clusters.length < FEWEST_CLUSTERS) return { score }
  return { score, interval: await bootstrap(clusters, (sample) => metric.score(sample)) }
}

function labelsOf(answers: readonly Answer[], metric: Metric, { source }: DataSplit): unknown[] {
  const read = cellReader(metric.label)
  return answers.map(({ line, label }) => {
    const parsed = metric.label.safeParse(read(label))
    if (parsed.success) return parsed.data
    const why = `${metric.name} cannot score the label "${label}". ${parsed.error.issues[0]?.message}`
    throw new StepbookError('bad_labels', `${source}, line ${line}: ${why}. Mend it, or choose another metric.`)
  })
}
