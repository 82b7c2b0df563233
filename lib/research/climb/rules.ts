import type { Direction } from '../metrics.js'
import { mean } from '../statistics.js'
import type { Baseline, Experiment, BestResult, Holdout, StoppedBy } from './records.js'

/** Tolerance for floating-point error, so that a gain equal to the minimum is kept. */
const ROUNDING = 1e-9

interface Rules {
  direction: Direction
  experiments: number
  patience?: number
  target?: number
}

/** How much better `to` is than `from`, in the metric's direction. */
export function gainOf(direction: Direction, from: number, to: number): number {
  return direction === 'maximize' ? to - from : from - to
}

/** Whether a gain is kept, and why. */
export function verdictOn(gain: number, minGain: number): Pick<Experiment, 'status' | 'reason'> {
  if (gain === 0) return { status: 'reverted', reason: 'It scored the same as the best.' }
  if (gain < 0) return { status: 'reverted', reason: `It was worse than the best by ${formatScore(-gain)}.` }
  const measured = `It gained ${formatScore(gain)}`
  return gain < minGain * (1 - ROUNDING)
    ? { status: 'reverted', reason: `${measured}, under the ${formatScore(minGain)} that counts.` }
    : { status: 'kept', reason: `${measured}.` }
}

/** The last experiment that was kept, or else the baseline. */
export function bestOf(baseline: Baseline, history: readonly Experiment[]): BestResult {
  const { score = baseline.score, commit = baseline.commit, number = 0 } = history.findLast(isKept) ?? {}
  const seeds = number === 0 ? [] : seedsOf(baseline, history, number)
  return { score: seeds.length > 0 ? mean(seeds) : score, commit, experiment: number }
}

/** Every score of an experiment, including those that later close calls added. */
export function seedsOf(baseline: Baseline, history: readonly Experiment[], number: number): number[] {
  const own = number === 0 ? baseline : history.find((experiment) => experiment.number === number)
  const { seeds = [] } = history.findLast(({ incumbent }) => incumbent?.number === number)?.incumbent ?? own ?? {}
  return [...seeds]
}

/** An experiment, after all those that it descends from. */
export function lineageOf<Each extends Experiment>(history: readonly Each[], number: number | undefined): Each[] {
  const experiment = history.find((each) => each.number === number)
  return experiment ? [...lineageOf(history, experiment.parent), experiment] : []
}

/** The minimum gain that applied to the best experiment so far. */
export function minGainOf(baseline: Baseline, history: readonly Experiment[]): number {
  return history.findLast(isKept)?.minGain ?? baseline.minGain
}

/** The reason to stop the climb, if there is one. */
export function whyStop(rules: Rules, best: BestResult, history: readonly Experiment[]): StoppedBy | undefined {
  const { direction, experiments, patience = Infinity, target } = rules
  if (target !== undefined && gainOf(direction, target, best.score) >= 0) return 'target'
  if (history.length - best.experiment >= patience) return 'patience'
  return history.length >= experiments ? 'experiments' : undefined
}

export function isKept({ status }: Pick<Experiment, 'status'>): boolean {
  return status === 'kept'
}

/** What the test set says of the winner against the baseline, in a sentence or two. */
export function gainText({ baseline, value, interval, established }: NonNullable<Holdout['gain']>): string {
  const range = interval ? ` (95% interval ${interval.map(formatScore).join(' to ')})` : ''
  const verdict = established ? 'The gain is established' : 'A gain is not established'
  return `${verdict}: ${formatScore(value)}${range} over the baseline's ${formatScore(baseline)}.`
}

/** A score as people and models are shown it. */
export function formatScore(value: number): string {
  return String(Number(value.toPrecision(Math.abs(value) < 1e4 ? 4 : 7)))
}
