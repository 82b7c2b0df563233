import fs from 'node:fs'
import path from 'node:path'
import { writeAtomically } from '../atomic-write.js'
import { codeOf } from '../errors.js'
import { clip } from '../formats/phrases.js'
import { advanceBranch, branchesOf, CHECKOUTS, commitAsRoot, slugOf } from '../git/index.js'
import { onStop, readJournal, step, StepbookError, type StepContext } from '../index.js'
import { checkOut, copyPlainFiles, emptyFolder, removeCheckouts } from './climb/checkouts.js'
import { doubtsOf } from './climb/doubts.js'
import { Environment, stopUntilResumed } from './climb/environment.js'
import { limitsOf } from './climb/experiment.js'
import { VALIDATION, type Harness } from './climb/harness.js'
import { filesOf, journalIn, scoreHoldout } from './climb/holdout.js'
import { acrossSeeds } from './climb/judge.js'
import { checkClimbOptions, type ClimbOptions } from './climb/options.js'
import { importsOf, withInterpreter } from './climb/python.js'
import {
  summarizeClimb,
  type Baseline,
  type BestResult,
  type Doubt,
  type Holdout,
  type Setup,
  type StoppedBy,
} from './climb/records.js'
import { assertClean, assertUncommitted, headOf } from './climb/repository.js'
import { bestOf, formatScore } from './climb/rules.js'
import { search } from './climb/search.js'
import { evaluate, type Climb } from './climb/trials.js'
import type { Outcome } from './contract/violation.js'
import { reportPage } from './report/page.js'
import { harnessFor } from './scores/index.js'
import { mean, noiseOf } from './statistics.js'

/** Recorded in `setup`. It rises whenever a climb's prompts or its sequence of steps change. */
const VERSION = 2

/** What `hillClimb` returns. */
export interface ClimbResult {
  /** The validation score of the commit that the climb began from. */
  baseline: Baseline
  /** The winner. It was chosen by its validation score, so that score is optimistic. */
  best: BestResult & { branch: string; stoppedBy: StoppedBy }
  /** The winner's score on the test set: the number to quote. */
  holdout: Holdout
  /** Reasons to suspect that the score is too good. Read them before you quote it. */
  doubts: Doubt[]
  /** The folder that holds the winner's code, with all that its last training wrote. */
  files?: string
  /** The path of the HTML report. */
  report: string
}

type Published = Pick<ClimbResult, 'report' | 'files'> & { branch: string; doubts?: Doubt[] }

/**
 * Has agents propose and make changes to a git repository, and keeps on a branch of its own those that a fixed harness
 * finds to be better. The winner is then scored once on the test set. The working tree is never changed.
 */
export function hillClimb(name: string, given: ClimbOptions): Promise<ClimbResult> {
  checkClimbOptions(name, given)
  const options = withInterpreter(given)
  const harness = harnessFor(options)
  // Refuses a contract that is wrong now, rather than at the end.
  harness.contractFor({ set: 'test', fold: 0 })
  // No checkout holds these, but an envelope may show a folder that does.
  const hide = ['.git', CHECKOUTS, ...harness.secrets, ...(options.hide ?? [])]
  const scoped = { group: true, workspace: options.workspace, sandbox: { hide } }
  return step(name, (_input, context) => runClimb(options, harness, context), scoped)
}

async function runClimb(options: ClimbOptions, harness: Harness, { id, workspace }: StepContext): Promise<ClimbResult> {
  const { commit, version, imports } = await step('setup', (_input, context) => setUp(id, options, harness, context))
  onStop('publish', (context) => publish(id, context), { timeoutSeconds: 5 })
  // Publish now, so that a branch that cannot be created fails before anything is spent.
  await step('publish', (_input, context) => publish(id, context))

  const isVersion1 = version === undefined
  const environment = isVersion1 ? undefined : new Environment(options, workspace)
  await environment?.prepare(imports)
  const climb = { id, slot: 0, options, harness, environment, start: commit, isVersion1 }
  const scoped = { group: true, env: environment?.variables }
  const baseline = await step('baseline', commit, (_commit, context) => measureBaseline(climb, context), scoped)
  const stoppedBy = await runExperiments({ ...climb, examples: baseline.examples }, baseline)
  // A loop that was ended by its limits returns nothing, so the best result is read from the journal.
  const best = await step('winner', stoppedBy, async (_input, { runFolder }) =>
    bestOf(baseline, summarizeClimb(await readJournal(runFolder), id).experiments),
  )

  const finish = (): Promise<Published> =>
    step('report', (_input, context) => {
      removeCheckouts(id, context)
      return publish(id, context)
    })
  const holdout = await scoreHoldout(climb, baseline, best).catch(async (error: unknown) => {
    if (codeOf(error) === 'holdout_failed') await finish()
    throw error
  })
  const { branch, doubts = [], files, report } = await finish()
  const { training, examples, ...scores } = baseline
  return { baseline: scores, best: { ...best, branch, stoppedBy }, holdout, doubts, files, report }
}

async function setUp(id: string, options: ClimbOptions, harness: Harness, context: StepContext): Promise<Setup> {
  const { workspace, runFolder } = context
  const { metric, direction, perfect, data, secrets } = harness
  if (!fs.existsSync(journalIn(runFolder))) {
    const advice = 'Run it without a store, and use "remote handoff" to move it.'
    throw new StepbookError(
      'bad_option',
      `hillClimb ${id} keeps its data and its results beside a journal's file. ${advice}`,
    )
  }
  const commit = await startingCommit(id, options, context)
  for (const secret of secrets) await assertUncommitted(workspace, commit, path.resolve(workspace, secret))
  await harness.check?.(context)

  const checkout = await checkOut({ id, slot: 0 }, commit, () => undefined, context)
  return {
    version: VERSION,
    goal: clip(options.goal, 2000),
    metric,
    direction,
    perfect,
    commit,
    imports: importsOf(options, path.join(workspace, checkout)),
    scorer: 'evaluate' in options.score ? { runsCandidate: options.score.runsCandidate ?? false } : undefined,
    data: data && { rows: data.rows, duplicates: data.duplicates, folds: data.folds, doubts: data.doubts },
  }
}

async function startingCommit(id: string, { starter }: ClimbOptions, context: StepContext): Promise<string> {
  const { workspace, runId } = context
  const head = await headOf(workspace)
  if (starter === undefined) return assertClean(workspace).then(() => head)
  const folder = emptyFolder({ id, slot: 0 }, context)
  copyPlainFiles(fs.realpathSync(path.resolve(workspace, starter)), folder)
  return commitAsRoot(workspace, runId, folder, 'Start\n')
}

async function measureBaseline(climb: Climb, { summarize }: StepContext): Promise<Baseline> {
  const { options, harness, start: commit, isVersion1 } = climb

  async function untilItWorks<Value>(measure: () => Promise<Outcome<Value>>): Promise<Value> {
    for (;;) {
      const outcome = await measure()
      if (outcome.ok) return outcome.value
      const what =
        'the project breaks its contract or its check before any change. If the cause lies in its files, commit a fix ' +
        'and start a new run. If it lies in the machine, fix that and resume.'
      const contract = harness.contractFor(VALIDATION).text
      await stopUntilResumed('baseline_failed', `${what}\n${outcome.violation.message}\n\n${contract}`)
    }
  }
  const first = await untilItWorks(() => evaluate(climb, commit))
  const seeds = await untilItWorks(() => acrossSeeds(climb, commit, first.score))
  const score = isVersion1 ? first.score : mean(seeds)
  const minGain = typeof options.minGain === 'number' ? options.minGain : noiseOf(seeds)
  const range =
    new Set(seeds).size > 1
      ? `, from ${formatScore(Math.min(...seeds))} to ${formatScore(Math.max(...seeds))} by seed`
      : ''
  summarize(`Baseline ${harness.metric} ${formatScore(score)}${range}.`)
  return { score, commit, seeds, minGain, training: first.training, examples: first.examples }
}

async function runExperiments(climb: Climb, baseline: Baseline): Promise<StoppedBy> {
  const { id, options, environment } = climb
  // A user who has checked out the branch must not end the climb. Only the final publish fails on that.
  const publishProgress = (): Promise<unknown> =>
    step('publish', (_input, context) => publish(id, context)).catch((error: unknown) => {
      if (codeOf(error) !== 'branch_blocked') throw error
    })
  try {
    const scoped = { group: true, limits: options.limits, env: environment?.variables }
    return await step('climb', () => search(climb, baseline, publishProgress), scoped)
  } catch (error) {
    if (limitsOf(error) === `${id}/climb`) return 'limits'
    throw error
  }
}

/**
 * Updates the branch and the report. Both are derived from the journal alone, so this is safe to repeat at any point.
 */
async function publish(id: string, context: StepContext): Promise<Published> {
  const { runId, runFolder, workspace } = context
  const summary = summarizeClimb(await readJournal(runFolder), id)
  const { setup, baseline, experiments } = summary
  const branch = `${branchesOf(runId)}/${slugOf(id)}`
  const report = path.join(runFolder, `${slugOf(id)}.html`)
  const files = fs.existsSync(filesOf(id, context)) ? filesOf(id, context) : undefined
  writeAtomically(report, reportPage(summary, { runId, branch, files: files && path.basename(files) }))
  await advanceBranch(workspace, branch, baseline ? bestOf(baseline, experiments).commit : setup.commit)
  return { branch, report, files, doubts: doubtsOf(summary) }
}
