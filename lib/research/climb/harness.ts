import { StepbookError } from '../../errors.js'
import { listOf } from '../../formats/phrases.js'
import { step, z, type StepContext } from '../../index.js'
import { readLazily } from '../../run/index.js'
import { violated, type Outcome } from '../contract/violation.js'
import { readLabels, ROW_ID, type DataSplit, type HeldOut } from '../data/store.js'
import type { Direction } from '../metrics.js'
import { scriptContract, type Contract, type ContractDefinition } from '../script-contract.js'
import { DATA_FOLDER } from './checkouts.js'
import type { ClimbOptions, Measured, SelfReported } from './options.js'
import { predictionsSchema, score, type Measurement, type Prediction } from './scoring.js'

const FLAGS = {
  seed: { about: 'Take all randomness from it.' },
  split: { about: 'The held-out set to evaluate: `validation`, or once at the end `test`.' },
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

/** The harness that scores predictions, or the one that trusts a self-reported score. */
export function harnessFor({ contract, score: source }: ClimbOptions): Harness {
  return 'data' in source ? measuredHarness(contract, source) : selfReportedHarness(contract, source)
}

function measuredHarness(scripts: Scripts, { data, metric }: Measured): Harness {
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
      const ran = await runUninterrupted(contractFor(split), checkout, { seed, split })
      if (!ran.ok) return ran
      const input = { split, testDigest: split === 'test' ? data.testDigest : undefined }
      const value = await step('score', input, (_input, { runFolder }) =>
        score(ran.value, readLabels(runFolder, data, split), { data, metric }, split),
      )
      if (Number.isFinite(value.score)) return { ok: true, value }
      return violated('not_finite', `The ${metric.name} of ${resultFile} is ${value.score}.`)
    },
  }
}

function selfReportedHarness(scripts: Scripts, { selfReported, direction, range }: SelfReported): Harness {
  const resultFile = 'eval_results.json'
  const number = range ? z.number().min(range[0]).max(range[1]) : z.number()
  const schema = z.object({ score: number.describe(`the ${selfReported} on the set that --split names`) })
  const contract = contractOf(scripts, FLAGS, { file: resultFile, schema })
  return {
    metric: selfReported,
    direction,
    resultFile,
    contractText: contract.text,
    measure: (checkout, split, seed) => runUninterrupted(contract, checkout, { seed, split }),
  }
}

/**
 * Repeats the run in a fresh checkout if a script was cut off and restarted. The restart would have seen leftover
 * files, such as a checkpoint, so its result is not that of the commit alone.
 */
async function runUninterrupted<Value>(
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
  const started = (await readLazily(runFolder)).flatMap((record) =>
    record.type === 'start' && record.kind === 'exec' && record.id.startsWith(`${run}/`) ? record.id : [],
  )
  return new Set(started).size < started.length
}

function contractOf<Value>(
  scripts: Scripts,
  own: NonNullable<Scripts['flags']>,
  result: ContractDefinition<Value>['result'],
): Contract<Value> {
  const invalid = Object.entries(scripts.flags ?? {}).find(([name, flag]) => name in own || flag.value === undefined)
  if (invalid) {
    const rule = `It sets ${listOf(Object.keys(own))} itself, and any other flag needs a value.`
    throw new StepbookError('bad_option', `a climb's contract cannot define the flag "${invalid[0]}". ${rule}`)
  }
  return scriptContract({ ...scripts, flags: { ...own, ...scripts.flags }, result })
}

function describe({ format, features, label, rows }: DataSplit): string {
  return (
    `A folder with \`train.${format}\` (${rows.train} rows) and \`SPLIT.${format}\`. Both have the columns ${ROW_ID}, ` +
    `${listOf(features, 40)}. Only the first has the label, ${label}. Predict it for every row of the second.`
  )
}
