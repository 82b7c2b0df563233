import { exec, step, type ExecResult } from '../../index.js'
import { failureOf, type Outcome } from '../contract/violation.js'
import type { HeldOut } from '../data/store.js'
import { freshCheckout } from './checkouts.js'
import type { Harness } from './harness.js'
import type { ClimbOptions } from './options.js'
import type { Measurement } from './scoring.js'

/** Every experiment and the held-out run use this seed, so that they differ in their code alone. */
const SEED = 1

const DEFAULT_MIN_GAIN = { seeds: 5 }

/** What stays the same throughout a climb. */
export interface Climb {
  id: string
  options: ClimbOptions
  harness: Harness
}

/** Scores a commit in a fresh checkout, so that files left by an agent or by the check cannot affect the score. */
export function measure(
  { id, harness }: Climb,
  commit: string,
  set: HeldOut,
  seed = SEED,
): Promise<Outcome<Measurement>> {
  return harness.measure(() => freshCheckout(id, commit, set, harness.data), set, seed)
}

/** Runs the climb's check on a commit, and scores it on validation if that passes. */
export async function evaluate(climb: Climb, commit: string): Promise<Outcome<Measurement>> {
  const { check, contract } = climb.options
  const { timeoutSeconds } = contract
  if (check) {
    const run = (): Promise<ExecResult> => exec('command', check, { sandbox: true, timeoutSeconds })
    const workspace = await freshCheckout(climb.id, commit, 'validation', climb.harness.data)
    const failure = failureOf(check, await step('check', run, { group: true, workspace }), timeoutSeconds)
    if (failure) return failure
  }
  return measure(climb, commit, 'validation')
}

/** A commit's score with each seed that `minGain` asks for. `first` is its score with the first seed. */
export async function acrossSeeds(climb: Climb, commit: string, first: number): Promise<Outcome<number[]>> {
  const { minGain = DEFAULT_MIN_GAIN } = climb.options
  const scores = [first]
  while (typeof minGain !== 'number' && scores.length < minGain.seeds) {
    const outcome = await measure(climb, commit, 'validation', SEED + scores.length)
    if (!outcome.ok) return outcome
    scores.push(outcome.value.score)
  }
  return { ok: true, value: scores }
}
