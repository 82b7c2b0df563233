// Decides whether a candidate beats the best so far by more than their seeds can explain.
import type { Outcome } from '../contract/violation.js'
import { difference, mean, noiseOf } from '../statistics.js'
import type { Baseline, Experiment } from './records.js'
import { bestOf, gainOf, minGainOf, verdictOn } from './rules.js'
import { validate, type Climb } from './trials.js'

const DEFAULT_SEEDS = 5

type Verdict = Pick<Experiment, 'status' | 'reason' | 'score' | 'minGain' | 'seeds' | 'incumbent'>

/** What a candidate is measured against. */
export interface Standings {
  baseline: Baseline
  history: readonly Experiment[]
}

/** `first` is the candidate's score with the first seed. More are spent only while the call is close. */
export async function judge(
  climb: Climb,
  standings: Standings,
  commit: string,
  first: number,
): Promise<Outcome<Verdict>> {
  const { options, harness } = climb
  const best = bestOf(standings.baseline, standings.history)
  if (climb.isVersion1) return judgeVersion1(climb, standings, commit, first)

  const seeds = [first]
  const incumbent = { number: best.experiment, seeds: seedsOf(standings, best.experiment) }
  let maxIncumbentSeeds = maxSeedsOf(climb)
  for (;;) {
    const gain = gainOf(harness.direction, mean(incumbent.seeds), mean(seeds))
    const minGain = typeof options.minGain === 'number' ? options.minGain : difference(seeds, incumbent.seeds).noise
    const verdict = verdictOn(gain, minGain)
    // One score says nothing of the candidate's own noise.
    const isClose = gain > 0 && (verdict.status !== 'kept' || seeds.length === 1)

    if (isClose && incumbent.seeds.length < Math.min(seeds.length, maxIncumbentSeeds)) {
      const outcome = await validate(climb, best.commit, incumbent.seeds.length + 1)
      if (outcome.ok) incumbent.seeds.push(outcome.value.score)
      else maxIncumbentSeeds = 0
    } else if (isClose && seeds.length < maxSeedsOf(climb)) {
      const outcome = await validate(climb, commit, seeds.length + 1)
      if (!outcome.ok) return outcome
      seeds.push(outcome.value.score)
    } else return { ok: true, value: { ...verdict, score: mean(seeds), minGain, seeds, incumbent } }
  }
}

/** A commit's score with every seed that `minGain` allows. `first` is its score with the first. */
export async function acrossSeeds(climb: Climb, commit: string, first: number): Promise<Outcome<number[]>> {
  const scores = [first]
  while (scores.length < maxSeedsOf(climb)) {
    const outcome = await validate(climb, commit, scores.length + 1)
    if (!outcome.ok) return outcome
    scores.push(outcome.value.score)
  }
  return { ok: true, value: scores }
}

function maxSeedsOf({ options: { minGain } }: Climb): number {
  return typeof minGain === 'number' ? 1 : (minGain?.seeds ?? DEFAULT_SEEDS)
}

/** Every score of an experiment, including those that later close calls added. */
function seedsOf({ baseline, history }: Standings, number: number): number[] {
  const own = number === 0 ? baseline : history.find((experiment) => experiment.number === number)
  const { seeds = [] } = history.findLast(({ incumbent }) => incumbent?.number === number)?.incumbent ?? own ?? {}
  return [...seeds]
}

/** The minimum gain is measured once, on the first commit whose score varies with the seed. */
async function judgeVersion1(
  climb: Climb,
  { baseline, history }: Standings,
  commit: string,
  score: number,
): Promise<Outcome<Verdict>> {
  const gain = gainOf(climb.harness.direction, bestOf(baseline, history).score, score)
  let minGain = minGainOf(baseline, history)
  if (gain > 0 && minGain === 0 && baseline.seeds.length > 1) {
    const seeds = await acrossSeeds(climb, commit, score)
    if (!seeds.ok) return seeds
    minGain = noiseOf(seeds.value)
  }
  return { ok: true, value: { ...verdictOn(gain, minGain), score, minGain } }
}
