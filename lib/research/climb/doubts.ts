// Signs that a score is too good to be true. A doubt changes no verdict: it tells a person where to look.
import { listOf } from '../../formats/phrases.js'
import type { Harness } from './harness.js'
import type { Standings } from './judge.js'
import type { ClimbSummary, Doubt, Experiment } from './records.js'
import { bestOf, formatScore, gainOf, lineageOf } from './rules.js'

/** A score counts as perfect when no more than this share of the baseline's error is left. */
const PERFECT_SHARE = 0.001
/**
 * A jump is a single change that leaves no more than this share of a working model's error. The first sound model
 * may well leave only 2% of a weak one's, so less is surprising only once the easy gains have had their chance.
 */
const JUMP_SHARE = { early: 0.01, late: 0.05 }
const EARLY_EXPERIMENTS = 3
/** With fewer mistakes than this, a model may lose all of them by luck. */
const MIN_MISTAKES = 10

/** Calls that load a public data set, with its labels, in the usual Python libraries. */
const LOADS_DATASET =
  /\b(load_(iris|wine|digits|diabetes|breast_cancer|linnerud|dataset)|fetch_(openml|california_housing|covtype|20newsgroups|ucirepo)|(torchvision|keras)\.datasets\.(?!ImageFolder|DatasetFolder)\w+|tensorflow_datasets)\b/g

type Scale = Pick<Harness, 'direction' | 'perfect' | 'metric'>

/** The doubts about an experiment that has just been judged. */
export function doubtsOfExperiment(
  harness: Harness,
  { baseline, history }: Standings,
  { number, status, score = NaN, diff = '' }: Pick<Experiment, 'number' | 'status' | 'score' | 'diff'>,
): Doubt[] {
  const doubts: Doubt[] = []
  const added = diff.split('\n').filter((line) => line.startsWith('+'))
  const loaders = [...new Set(added.join('\n').match(LOADS_DATASET))]
  if (loaders.length > 0 && harness.secrets.length > 0) {
    const message = `Experiment ${number} loads a public data set (${listOf(loaders)}). If your data comes from that, it has the held-out labels.`
    doubts.push({ code: 'outside_data', message })
  }

  const best = bestOf(baseline, history)
  const { training } = history.find((each) => each.number === best.experiment) ?? baseline
  const [before, after] = [errorOf(harness, best.score), errorOf(harness, score)]
  const mistakes = harness.perfect === 1 && harness.data ? before * harness.data.rows.validation : Infinity
  const isEarly = history.filter((each) => each.score !== undefined).length < EARLY_EXPERIMENTS
  const share = isEarly ? JUMP_SHARE.early : JUMP_SHARE.late
  if (status === 'kept' && training && !training.isConstant && mistakes >= MIN_MISTAKES && after <= before * share) {
    const jump = `took ${harness.metric} from ${formatScore(best.score)} to ${formatScore(score)}`
    const message = `Experiment ${number} ${jump}, which removes nearly all of the error in one change. Read its diff for a leak.`
    doubts.push({ code: 'sudden_jump', message })
  }
  return doubts
}

/** The doubt about a winner whose scores on both held-out sets are all but perfect. */
export function doubtsOfHoldout(scale: Scale, baseline: number, validation: number, test: number): Doubt[] {
  const tolerance = errorOf(scale, baseline) * PERFECT_SHARE
  if (![validation, test].every((score) => errorOf(scale, score) <= tolerance)) return []
  const message =
    `The winner's ${scale.metric} is all but perfect on both held-out sets (${formatScore(test)} on the test set). ` +
    'That is more often a leak than a result. Look for a feature or a file that gives the label away.'
  return [{ code: 'perfect_score', message }]
}

/** The doubts about a climb's result so far: those about its data, its winner's ancestry and its held-out score. */
export function doubtsOf({ setup, baseline, experiments, holdout }: ClimbSummary): Doubt[] {
  const best = baseline && bestOf(baseline, experiments)
  return [
    ...(setup.data?.doubts ?? []),
    ...lineageOf(experiments, best?.experiment).flatMap(({ doubts = [] }) => doubts),
    ...(best && holdout ? doubtsOfHoldout(setup, baseline.score, best.score, holdout.score) : []),
  ]
}

/** How far a score is from perfect, or NaN if that is not known. A positive loss is taken to be perfect at 0. */
function errorOf({ direction, perfect }: Scale, score: number): number {
  return gainOf(direction, score, perfect ?? (direction === 'minimize' && score >= 0 ? 0 : NaN))
}
