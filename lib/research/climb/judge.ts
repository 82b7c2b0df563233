// Decides whether a candidate beats the best so far by more than their seeds can explain.
import type { Outcome } from '../contract/violation.js'
import type { Direction } from '../metrics.js'
import { difference, mean, noiseOf } from '../statistics.js'
import type { Baseline, Experiment } from './records.js'
import { bestOf, formatScore, gainOf, minGainOf, seedsOf, verdictOn } from './rules.js'
import { validate, type Climb } from './trials.js'

const DEFAULT_SEEDS = 5
/** By luck alone, all of three scores beat all of three others once in 20 times. */
const MIN_SEEDS_APART = 3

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
  const incumbent = { number: best.experiment, seeds: seedsOf(standings.baseline, standings.history, best.experiment) }
  let maxIncumbentSeeds = maxSeedsOf(climb)
  for (;;) {
    const gain = gainOf(harness.direction, mean(incumbent.seeds), mean(seeds))
    const apart =
      seeds.length < maxSeedsOf(climb) ? Infinity : gainThatSeparates(harness.direction, incumbent.seeds, seeds)
    const minGain =
      typeof options.minGain === 'number' ? options.minGain : Math.min(difference(seeds, incumbent.seeds).noise, apart)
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
    } else {
      const [before, now] = [best.score, mean(incumbent.seeds)].map(formatScore)
      const reason = before === now ? verdict.reason : `${verdict.reason} More seeds put the best at ${now}.`
      return { ok: true, value: { ...verdict, reason, score: mean(seeds), minGain, seeds, incumbent } }
    }
  }
}

/**
 * If the candidate's worst score beats the incumbent's best, the gain at which they would just touch. A few seeds of a
 * wild incumbent give so much noise that not even a perfect candidate could exceed it.
 */
function gainThatSeparates(direction: Direction, incumbent: readonly number[], candidate: readonly number[]): number {
  const margin = Math.min(...incumbent.flatMap((from) => candidate.map((to) => gainOf(direction, from, to))))
  const isApart = margin > 0 && Math.min(incumbent.length, candidate.length) >= MIN_SEEDS_APART
  return isApart ? gainOf(direction, mean(incumbent), mean(candidate)) - margin : Infinity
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
