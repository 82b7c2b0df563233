// The one final step, in which the test set is scored.
import fs from 'node:fs'
import path from 'node:path'
import { isObject } from '../../formats/json.js'
import { slugOf } from '../../git/index.js'
import { readJournal, step, StepbookError, type JournalRecord, type StepContext } from '../../index.js'
import { wholeLinesOf } from '../../journal.js'
import type { Violation } from '../contract/violation.js'
import type { Direction } from '../metrics.js'
import { copyPlainFiles, existingCheckout } from './checkouts.js'
import { doubtsOfHoldout } from './doubts.js'
import { intervalOf, type Measurement, type Sample } from './harness.js'
import { hadToolsOutside, wasSandboxed, type Baseline, type BestResult, type Holdout } from './records.js'
import { formatScore, gainOf, gainText } from './rules.js'
import { test, unlikeBaseline, type Climb } from './trials.js'

/** Runs the winner and the baseline on the test set, as a step. No agent runs after it, and no resume repeats it. */
export function scoreHoldout(climb: Climb, baseline: Baseline, best: BestResult): Promise<Holdout> {
  const { harness, environment, isVersion1 } = climb

  const keepFiles = (checkout: string): Promise<void> =>
    step('keep-files', (_input, context) =>
      copyPlainFiles(existingCheckout(checkout, context), filesOf(climb.id, context)),
    )

  async function body({ commit }: BestResult, { warn, summarize }: StepContext): Promise<Holdout> {
    await environment?.refresh()
    const outcome = await test({ ...climb, control: commit }, commit, 1, isVersion1 ? undefined : keepFiles)
    if (!outcome.ok) throw holdoutFailed(commit, outcome.violation)
    const { score, interval = null } = outcome.value
    const gain = isVersion1 ? undefined : await gainOverBaseline(climb, baseline, commit, outcome.value, warn)
    const caveats = await step('audit', (_input, context) => audit(climb, context))

    for (const { code, message } of doubtsOfHoldout(harness, baseline.score, best.score, score)) warn(code, message)
    summarize([`Held-out ${harness.metric} ${formatScore(score)}.`, ...(gain ? [gainText(gain)] : [])].join(' '))
    const gap = gainOf(harness.direction, score, best.score)
    return { score, interval, gain, gap, selfReported: 'selfReported' in climb.options.score, ...caveats }
  }
  return step('holdout', best, body, { group: true, env: environment?.variables })
}

/** Where the files of the winner's last training are kept. */
export function filesOf(climbId: string, { runFolder }: StepContext): string {
  return path.join(runFolder, `${slugOf(climbId)}.files`)
}

/** The journal of a run in the runs folder. */
export function journalIn(runFolder: string): string {
  return path.join(runFolder, 'journal.ndjson')
}

function holdoutFailed(commit: string, { message }: Violation): StepbookError {
  const advice = 'If the cause lies outside the commit, fix it and fork from the step "holdout".'
  const what = `the best commit, ${commit}, broke its contract on the test set, so there is no held-out score.`
  return new StepbookError('holdout_failed', `${what} ${advice}\n${message}`)
}

async function gainOverBaseline(
  climb: Climb,
  { score, seeds }: Baseline,
  commit: string,
  winner: Measurement,
  warn: StepContext['warn'],
): Promise<Holdout['gain']> {
  if (commit === climb.start) return { baseline: winner.score, value: 0, interval: null, established: false }
  // A seed that was unlucky for the baseline would pass for a gain, so it gets its most typical one.
  const distances = seeds.map((each) => Math.abs(each - score))
  const outcome = await test(climb, climb.start, distances.indexOf(Math.min(...distances)) + 1)
  if (outcome.ok) {
    const unlike = unlikeBaseline(outcome.value.examples, winner.examples)
    if (unlike) throw holdoutFailed(commit, unlike.violation)
    return step('compare', (_input, context) => compare(climb.harness.direction, outcome.value, winner, context))
  }
  warn(
    'baseline_unscored',
    `The baseline has no score on the test set, so no gain is established. ${outcome.violation.message}`,
  )
  return undefined
}

/** Each resample scores both on the same examples, so the luck of the draw that they share cancels out. */
async function compare(
  direction: Direction,
  baseline: Measurement,
  winner: Measurement,
  context: StepContext,
): Promise<Holdout['gain']> {
  const [from, to] = [baseline.sample?.(context), winner.sample?.(context)]
  const gains: Sample | undefined = from &&
    to && {
      clusters: to.clusters,
      scoreOf: async (examples) => gainOf(direction, await from.scoreOf(examples), await to.scoreOf(examples)),
    }
  const interval = (gains && (await intervalOf(gains))) ?? null
  const value = gainOf(direction, baseline.score, winner.score)
  return { baseline: baseline.score, value, interval, established: interval !== null && interval[0] > 0 }
}

async function audit(
  { id, options, harness }: Climb,
  { runFolder }: StepContext,
): Promise<Pick<Holdout, 'protected' | 'scoredBefore'>> {
  const records = await readJournal(runFolder)
  const { data, secrets } = harness
  const isKeptApart = secrets.length > 0 && !('evaluate' in options.score && options.score.runsCandidate)
  return {
    protected: isKeptApart && wasSandboxed(records) && !hadToolsOutside(records),
    scoredBefore: await (data && !('evaluate' in options.score)
      ? runsThatScored(runFolder, data.testDigest, id)
      : originalsThatScored(runFolder, records, id)),
  }
}

function mentions(journal: string, text: string): boolean {
  for (const lines of wholeLinesOf(journal, 0)) if (lines.includes(text)) return true
  return false
}

/** The runs in the same folder that scored the same test rows, including this run if another of its climbs did. */
async function runsThatScored(runFolder: string, testDigest: string, climbId: string): Promise<string[]> {
  const runs = path.dirname(runFolder)
  const found: string[] = []
  for (const run of fs.readdirSync(runs).sort()) {
    const journal = journalIn(path.join(runs, run))
    // Most journals are of other work, and are not worth parsing.
    if (!fs.existsSync(journal) || !mentions(journal, testDigest)) continue
    const isThis = (id: string): boolean => run === path.basename(runFolder) && id.startsWith(`${climbId}/holdout/`)
    const hasScored = (await readJournal(journal)).some(
      (record) =>
        record.type === 'step' &&
        record.name === 'score' &&
        isObject(record.input) &&
        record.input.testDigest === testDigest &&
        !isThis(record.id),
    )
    if (hasScored) found.push(run)
  }
  return found
}

/** A test set that the scripts or a scorer read has no digest, so only the runs that this one was forked from can be checked. */
async function originalsThatScored(runFolder: string, records: JournalRecord[], climbId: string): Promise<string[]> {
  const found: string[] = []
  for (const { run } of records.filter((record) => record.type === 'fork')) {
    const folder = path.resolve(runFolder, '..', run)
    const original = fs.existsSync(folder) ? await readJournal(folder) : []
    if (original.some(({ type, id }) => type === 'step' && id === `${climbId}/holdout/run`)) found.push(run)
  }
  return found
}
