import { z } from '../index.js'
import { numberIn } from './data/cells.js'
import { groupsOf, mean } from './statistics.js'

/** Keeps one confident mistake from making a log loss infinite. */
const MIN_PROBABILITY = 1e-15

/** Which way a score gets better. */
export type Direction = 'maximize' | 'minimize'

interface Pair<Value> {
  label: Value
  prediction: Value
}

/** How predictions are scored. It runs in the flow's process, so generated code cannot change it. */
export interface Metric<Value = unknown> {
  name: string
  direction: Direction
  /** What a label and a prediction must be. The model is shown the second. */
  label: z.ZodType<Value>
  prediction: z.ZodType<Value>
  score(pairs: readonly Pair<Value>[]): number
}

const binary = {
  label: z.literal([0, 1]),
  prediction: z.number().min(0).max(1).describe('the probability that the label is 1'),
}

const accuracy: Metric<string> = {
  name: 'accuracy',
  direction: 'maximize',
  label: z.string(),
  prediction: z.string().min(1).describe('the class, spelled as in the training labels'),
  score: (pairs) => mean(pairs.map(({ label, prediction }) => Number(isSameClass(label, prediction)))),
}

const logLoss: Metric<number> = {
  name: 'log loss',
  direction: 'minimize',
  ...binary,
  score: (pairs) => mean(pairs.map(({ label, prediction }) => negativeLog(label === 1 ? prediction : 1 - prediction))),
}

const rmse: Metric<number> = {
  name: 'RMSE',
  direction: 'minimize',
  label: z.number(),
  prediction: z.number().describe('the estimate of the label'),
  score: (pairs) => Math.sqrt(mean(pairs.map(({ label, prediction }) => (label - prediction) ** 2))),
}

const auc: Metric<number> = { name: 'AUC', direction: 'maximize', ...binary, score: areaUnderRoc }

/** The metrics that Stepbook ships. `logLoss` and `auc` are for labels of 0 and 1. */
export const metrics = { accuracy, logLoss, rmse, auc }

function isSameClass(label: string, prediction: string): boolean {
  return label === prediction || classOf(label) === classOf(prediction)
}

/** Numeric libraries write the class 7 as `7.0`, and Python writes JSON's `true` as `True`. */
function classOf(text: string): string | number {
  if (/^(true|false)$/i.test(text)) return text.toLowerCase()
  const number = numberIn(text)
  return number !== undefined && Number.isSafeInteger(number) ? number : text
}

function negativeLog(probability: number): number {
  return -Math.log(Math.max(probability, MIN_PROBABILITY))
}

/** The chance that a positive is ranked above a negative, with a tie as a half. */
function areaUnderRoc(pairs: readonly Pair<number>[]): number {
  const ascending = pairs.toSorted((a, b) => a.prediction - b.prediction)
  let [negativesBelow, wins] = [0, 0]
  for (const tied of groupsOf(ascending, ({ prediction }) => prediction)) {
    const positives = tied.filter(({ label }) => label === 1).length
    const negatives = tied.length - positives
    wins += positives * (negativesBelow + negatives / 2)
    negativesBelow += negatives
  }
  return wins / (negativesBelow * (pairs.length - negativesBelow))
}
