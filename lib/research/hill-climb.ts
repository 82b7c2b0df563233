import path from 'node:path'
import { writeAtomically } from '../atomic-write.js'
import { codeOf, StepbookError } from '../errors.js'
import { clip } from '../formats/phrases.js'
import { advanceBranch, branchesOf, slugOf } from '../git/index.js'
import { onStop, step, type StepContext } from '../index.js'
import { currentStep, readLazily } from '../run/index.js'
import { removeCheckouts } from './climb/checkouts.js'
import { experiment, limitsOf } from './climb/experiment.js'
import { harnessFor } from './climb/harness.js'
import { scoreHoldout } from './climb/holdout.js'
import { checkClimbOptions, type ClimbOptions } from './climb/options.js'
import {
  summarizeClimb,
  type Baseline,
  type Experiment,
  type Holdout,
  type Setup,
  type BestResult,
  type StoppedBy,
} from './climb/records.js'
import { assertUncommitted, startingCommit } from './climb/repository.js'
import { bestOf, whyStop } from './climb/rules.js'
import { checkLabels } from './climb/scoring.js'
import { acrossSeeds, evaluate, type Climb } from './climb/trials.js'
import type { Outcome } from './contract/violation.js'
import { reportPage } from './report/page.js'
import { noiseOf } from './statistics.js'

/** What `hillClimb` returns. */
export interface ClimbResult {
  /** The validation score of the commit that the climb began from. */
  baseline: Baseline
  /** The winner. It was chosen by its validation score, so that score is optimistic. */
  best: BestResult & { branch: string; stoppedBy: StoppedBy }
  /** The winner's score on the test set: the number to quote. */
  holdout: Holdout
  /** The path of the HTML report. */
  report: string
}

interface Published {
  branch: string
  report: string
}

/**
 * Has agents propose and make changes to a git repository, and keeps on a branch of its own those that a fixed harness
 * finds to be better. The winner is then scored once on the test set. The working tree is never changed.
 */
export function hillClimb(name: string, options: ClimbOptions): Promise<ClimbResult> {
  checkClimbOptions(name, options)
  const harness = harnessFor(options)
  // No checkout holds these, but an envelope may show a folder that does.
  if (currentStep().run.store.url) {
    const advice = 'Run it without a store, and use "remote handoff" to move it.'
    throw new StepbookError(
      'bad_option',
      `hillClimb ${name} keeps its data and its results beside a journal's file. ${advice}`,
    )
  }
  const hide = ['.git', ...(harness.data ? [harness.data.source] : []), ...(options.hide ?? [])]
  const scoped = { group: true, workspace: options.workspace, sandbox: { hide } }
  return step(name, (_input, { id }) => runClimb({ id, options, harness }), scoped)
}

async function runClimb(climb: Climb): Promise<ClimbResult> {
  const { commit } = await step('setup', (_input, context) => setUp(climb, context))
  onStop('publish', (context) => publish(climb, context), { timeoutSeconds: 5 })
  // Publish now, so that a branch that cannot be created fails before anything is spent.
  await step('publish', (_input, context) => publish(climb, context))

  const baseline = await step('baseline', commit, () => measureBaseline(climb, commit), { group: true })
  const stoppedBy = await runExperiments(climb, baseline)
  // A loop that was ended by its limits returns nothing, so the best result is read from the journal.
  const best = await step('winner', stoppedBy, async (_input, { runFolder }) =>
    bestOf(baseline, summarizeClimb(await readLazily(runFolder), climb.id).experiments),
  )

  const finish = (): Promise<Published> =>
    step('report', (_input, context) => {
      removeCheckouts(climb.id, context)
      return publish(climb, context)
    })
  const holdout = await scoreHoldout(climb, best).catch(async (error: unknown) => {
    if (codeOf(error) === 'holdout_failed') await finish()
    throw error
  })
  const { branch, report } = await finish()
  return { baseline, best: { ...best, branch, stoppedBy }, holdout, report }
}

async function setUp({ options, harness }: Climb, { workspace, runFolder }: StepContext): Promise<Setup> {
  const { metric, direction, data } = harness
  const commit = await startingCommit(workspace)
  if ('data' in options.score) {
    await assertUncommitted(workspace, commit, options.score.data.source)
    checkLabels(runFolder, options.score)
  }
  const sets = data && { rows: data.rows, duplicates: data.duplicates }
  return { goal: clip(options.goal, 2000), metric, direction, commit, data: sets }
}

async function measureBaseline(climb: Climb, commit: string): Promise<Baseline> {
  const valueOf = <Value>(outcome: Outcome<Value>): Value => {
    if (outcome.ok) return outcome.value
    const what = 'the project breaks its contract or its check before any change. Fix it, commit, and start a new run.'
    throw new StepbookError('baseline_failed', `${what}\n${outcome.violation.message}\n\n${climb.harness.contractText}`)
  }
  const { minGain } = climb.options
  const { score } = valueOf(await evaluate(climb, commit))
  const seeds = valueOf(await acrossSeeds(climb, commit, score))
  return { score, commit, seeds, minGain: typeof minGain === 'number' ? minGain : noiseOf(seeds) }
}

async function runExperiments(climb: Climb, baseline: Baseline): Promise<StoppedBy> {
  const rules = { ...climb.options, direction: climb.harness.direction }

  async function loop(): Promise<StoppedBy> {
    const history: Experiment[] = []
    for (;;) {
      const reason = whyStop(rules, bestOf(baseline, history), history)
      if (reason) return reason
      history.push(await experiment(climb, baseline, history))
      // A user who has checked out the branch must not end the climb. Only the final publish fails on that.
      await step('publish', (_input, context) => publish(climb, context)).catch((error: unknown) => {
        if (codeOf(error) !== 'branch_blocked') throw error
      })
    }
  }
  try {
    return await step('climb', loop, { group: true, limits: climb.options.limits })
  } catch (error) {
    if (limitsOf(error) === `${climb.id}/climb`) return 'limits'
    throw error
  }
}

/**
 * Updates the branch and the report. Both are derived from the journal alone, so this is safe to repeat at any point.
 */
async function publish({ id }: Climb, context: StepContext): Promise<Published> {
  const { runId, runFolder, workspace } = context
  const summary = summarizeClimb(await readLazily(runFolder), id)
  const { setup, baseline, experiments } = summary
  const branch = `${branchesOf(runId)}/${slugOf(id)}`
  const report = path.join(runFolder, `${slugOf(id)}.html`)
  writeAtomically(report, reportPage(summary, { runId, branch }))
  await advanceBranch(workspace, branch, baseline ? bestOf(baseline, experiments).commit : setup.commit)
  return { branch, report }
}
