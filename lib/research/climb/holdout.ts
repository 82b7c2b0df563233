import fs from 'node:fs'
import path from 'node:path'
import { StepbookError } from '../../errors.js'
import { isObject } from '../../formats/json.js'
import { step, type JournalRecord, type StepContext } from '../../index.js'
import { wholeLinesOf } from '../../journal.js'
import { journalOf, readLazily } from '../../run/index.js'
import { hadToolsOutside, wasSandboxed, type Holdout, type BestResult } from './records.js'
import { gainOf } from './rules.js'
import { measure, type Climb } from './trials.js'

/** Runs the winner on the test set, as a step. No agent runs after it, and no resume repeats it. */
export function scoreHoldout(climb: Climb, best: BestResult): Promise<Holdout> {
  const { id, harness } = climb
  const { data, direction } = harness

  async function body({ commit }: BestResult): Promise<Holdout> {
    const outcome = await measure(climb, commit, 'test')
    if (!outcome.ok) {
      const advice = 'If the cause lies outside the commit, fix it and fork from the step "holdout".'
      const what = `the best commit, ${commit}, broke its contract on the test set, so there is no held-out score.`
      throw new StepbookError('holdout_failed', `${what} ${advice}\n${outcome.violation.message}`)
    }
    const { score, interval = null } = outcome.value
    const caveats = await step('audit', (_input, context) => audit(id, data?.testDigest, context))
    return { score, interval, gap: gainOf(direction, score, best.score), selfReported: !data, ...caveats }
  }
  return step('holdout', best, body, { group: true })
}

async function audit(
  climbId: string,
  testDigest: string | undefined,
  { runFolder }: StepContext,
): Promise<Pick<Holdout, 'protected' | 'scoredBefore'>> {
  const records = await readLazily(runFolder)
  const earlier =
    testDigest === undefined
      ? await originalsThatScored(runFolder, records, climbId)
      : await runsThatScored(runFolder, testDigest, climbId)
  return {
    protected: testDigest !== undefined && wasSandboxed(records) && !hadToolsOutside(records),
    scoredBefore: earlier,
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
    const journal = journalOf(path.join(runs, run))
    // Most journals are of other work, and are not worth parsing.
    if (!fs.existsSync(journal) || !mentions(journal, testDigest)) continue
    const isThis = (id: string): boolean => run === path.basename(runFolder) && id === `${climbId}/holdout/score`
    const hasScored = (await readLazily(journal)).some(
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

/** A self-reported test set has no digest, so only the runs that this one was forked from can be checked. */
async function originalsThatScored(runFolder: string, records: JournalRecord[], climbId: string): Promise<string[]> {
  const found: string[] = []
  for (const { run } of records.filter((record) => record.type === 'fork')) {
    const folder = path.resolve(runFolder, '..', run)
    const original = fs.existsSync(folder) ? await readLazily(folder) : []
    if (original.some(({ type, id }) => type === 'step' && id === `${climbId}/holdout/run`)) found.push(run)
  }
  return found
}
