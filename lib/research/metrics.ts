import { listOf } from '../formats/phrases.js'
import { validate } from '../formats/validate.js'
import { z } from '../index.js'
import { numberIn } from './data/cells.js'
import { groupsOf, mean } from './statistics.js'

/** Keeps one confident mistake from making a log loss infinite. */
const MIN_PROBABILITY = 1e-15
/** How far from 1 the probabilities of all classes may sum, as they do once they are rounded. */
const SUM_TOLERANCE = 0.02

/** Which way a score gets better. */
export type Direction = 'maximize' | 'minimize'

interface Pair<Label, Prediction = Label> {
  label: Label
  prediction: Prediction
}

/** How predictions are scored. It runs in the flow's process, so generated code cannot change it. */
export interface Metric<Label = unknown, Prediction = Label> {
  name: string
  direction: Direction
  /** What a label and a prediction must be. The model is shown the second. */
  label: z.ZodType<Label>
  prediction: z.ZodType<Prediction>
  /** The best possible score, if there is one. */
  perfect?: number
  score(pairs: readonly Pair<Label, Prediction>[]): number | Promise<number>
}

interface SyncMetric<Label, Prediction = Label> extends Metric<Label, Prediction> {
  score(pairs: readonly Pair<Label, Prediction>[]): number
}

const binary = {
  label: z.literal([0, 1]),
  prediction: z.number().min(0).max(1).describe('the probability that the label is 1'),
}

const accuracy: SyncMetric<string> = {
  name: 'accuracy',
  direction: 'maximize',
  perfect: 1,
  label: z.string(),
  prediction: z.string().min(1).describe('the class, spelled as in the training labels'),
  score: (pairs) => mean(pairs.map(({ label, prediction }) => Number(isSameClass(label, prediction)))),
}

const logLoss: SyncMetric<number> = {
  name: 'log loss',
  direction: 'minimize',
  perfect: 0,
  ...binary,
  score: (pairs) => mean(pairs.map(({ label, prediction }) => negativeLog(label === 1 ? prediction : 1 - prediction))),
}

const rmse: SyncMetric<number> = {
  name: 'RMSE',
  direction: 'minimize',
  perfect: 0,
  label: z.number(),
  prediction: z.number().describe('the estimate of the label'),
  score: (pairs) => Math.sqrt(mean(pairs.map(({ label, prediction }) => (label - prediction) ** 2))),
}

const auc: SyncMetric<number> = { name: 'AUC', direction: 'maximize', perfect: 1, ...binary, score: areaUnderRoc }

const classesSchema = z
  .array(z.union([z.string(), z.number(), z.boolean()]).transform(String), 'it must be a list of the classes')
  .min(2, 'it must have two classes at least')
  .refine((names) => new Set(names.map(classOf)).size === names.length, 'it must have each class once')

/** The log loss of predictions that have a probability for each of these classes, in this order. */
function multiClassLogLoss(classes: readonly (string | number | boolean)[]): SyncMetric<string, number[]> {
  const names = validate(classesSchema, classes, { code: 'bad_option', placeOf: () => 'metrics.multiClassLogLoss' })
  const positions = new Map(names.map((name, position) => [classOf(name), position]))
  const lossOf = ({ label, prediction }: Pair<string, number[]>): number =>
    // Without the division, probabilities that sum to a little over 1 would score better.
    negativeLog((prediction[positions.get(classOf(label)) ?? NaN] ?? NaN) / sumOf(prediction))
  return {
    name: 'log loss',
    direction: 'minimize',
    perfect: 0,
    label: z.string().refine((label) => positions.has(classOf(label)), `It must be one of ${listOf(names, 20)}`),
    prediction: z
      .array(z.number().min(0).max(1))
      .length(names.length)
      .refine((list) => Math.abs(sumOf(list) - 1) <= SUM_TOLERANCE, 'The probabilities must sum to 1')
      .describe(
        `a JSON list in one quoted cell, with the probabilities of the classes ${JSON.stringify(names)} in that order`,
      ),
    score: (pairs) => mean(pairs.map(lossOf)),
  }
}

/** The metrics that Stepbook ships. `logLoss` and `auc` are for labels of 0 and 1. */
export const metrics = { accuracy, logLoss, rmse, auc, multiClassLogLoss }

function isSameClass(label: string, prediction: string): boolean {
  return label === prediction || classOf(label) === classOf(prediction)
}

/** Numeric libraries write the class 7 as `7.0`, and Python writes JSON's `true` as `True`. */
function classOf(text: string): string | number {
  if (/^(true|false)$/i.test(text)) return text.toLowerCase()
  const number = numberIn(text)
  return number !== undefined && Number.isSafeInteger(number) ? number : text
}

function sumOf(values: readonly number[]): number {
  return values.reduce((sum, value) => sum + value, 0)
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
