import path from 'node:path'
import { codeOf, messageOf } from '../../errors.js'
import { isObject } from '../../formats/json.js'
import { clip, listOf } from '../../formats/phrases.js'
import { agent, step, type StepContext } from '../../index.js'
import { repo } from '../../tools/index.js'
import type { Outcome, Violation } from '../contract/violation.js'
import { noiseOf } from '../statistics.js'
import { commitCheckout, freshCheckout, withoutCheckoutPaths } from './checkouts.js'
import type { ClimbOptions } from './options.js'
import * as prompts from './prompts.js'
import type { Baseline, Experiment } from './records.js'
import { bestOf, gainOf, minGainOf, verdictOn } from './rules.js'
import { acrossSeeds, evaluate, type Climb } from './trials.js'

const MAX_REASON_LENGTH = 4000

const READ_TOOLS = [repo.list, repo.read, repo.search]
const WRITE_TOOLS = [...READ_TOOLS, repo.edit, repo.write, repo.delete]

/** Error codes that fail one experiment, and do not end the climb. */
const EXPERIMENT_FAILURES = new Set(['limit', 'refusal', 'truncated', 'context_overflow', 'uncommittable'])

type ExperimentResult = Omit<Experiment, 'number' | 'title' | 'plan'>

/** One experiment, as a step. It moves no branch, so its record alone decides whether it was kept. */
export function experiment(climb: Climb, baseline: Baseline, history: readonly Experiment[]): Promise<Experiment> {
  const { options, harness } = climb
  const promptContext = { goal: options.goal, protect: options.protect ?? [], harness, baseline, history }
  const input = { number: history.length + 1, parent: bestOf(baseline, history).commit }

  async function body({ number, parent }: typeof input, { id }: StepContext): Promise<Experiment> {
    let proposal = { title: 'No proposal', plan: '' }
    try {
      const workspace = await freshCheckout(climb.id, parent, 'validation', harness.data)
      proposal = await propose(options, promptContext, workspace)
      const result =
        (await critique(options, promptContext, proposal, workspace)) ??
        (await implement(climb, promptContext, proposal, workspace))
      return { number, ...proposal, ...result, reason: clip(result.reason, MAX_REASON_LENGTH) }
    } catch (error) {
      if (!failsOnlyExperiment(error, id)) throw error
      return { number, ...proposal, status: 'failed', reason: clip(messageOf(error), MAX_REASON_LENGTH) }
    }
  }
  return step('experiment', input, body, { group: true })
}

/** The step whose `limits` were exceeded, if that is what the error reports. */
export function limitsOf(error: unknown): string | undefined {
  return isObject(error) && typeof error.limitsOf === 'string' ? error.limitsOf : undefined
}

async function propose(
  { proposer }: ClimbOptions,
  promptContext: prompts.PromptContext,
  workspace: string,
): Promise<prompts.Proposal> {
  const prompt = prompts.proposalPrompt(promptContext)
  const output = prompts.proposalSchema
  const { title, plan } = await agent('propose', { tools: READ_TOOLS, ...proposer, prompt, output, workspace })
  // These become a commit's message, which can hold no NUL.
  return { title: clip(title.replace(/[\s\0]+/g, ' '), 120), plan: clip(plan.replaceAll('\0', ''), 8000) }
}

async function critique(
  { critic }: ClimbOptions,
  promptContext: prompts.PromptContext,
  proposal: prompts.Proposal,
  workspace: string,
): Promise<ExperimentResult | undefined> {
  if (!critic) return undefined
  const prompt = prompts.critiquePrompt(promptContext, proposal)
  const output = prompts.critiqueSchema
  const { approve, reason } = await agent('critique', { tools: READ_TOOLS, ...critic, prompt, output, workspace })
  return approve ? undefined : { status: 'rejected', reason: `The critic turned it down: ${reason}` }
}

async function implement(
  climb: Climb,
  promptContext: prompts.PromptContext,
  proposal: prompts.Proposal,
  firstCheckout: string,
): Promise<ExperimentResult> {
  const { harness, options } = climb
  const { implementer, repairs = 1 } = options
  const best = bestOf(promptContext.baseline, promptContext.history)
  const message = `${proposal.title}\n\n${proposal.plan}\n`
  let workspace = firstCheckout
  let violation: Violation | undefined

  for (let repair = 0; ; repair++) {
    const prompt = prompts.implementationPrompt(promptContext, proposal, violation)
    await agent('implement', { tools: WRITE_TOOLS, ...implementer, prompt, workspace })
    const { commit, files, diff } = await commitCheckout(workspace, best.commit, message, harness.resultFile)
    const rejection = await rejectionReason(files, promptContext.protect)
    if (rejection) return { status: 'rejected', reason: rejection, diff }

    const outcome = await judge(climb, promptContext, commit)
    if (outcome.ok) return { ...outcome.value, commit, diff }
    violation = { ...outcome.violation, message: withoutCheckoutPaths(outcome.violation.message) }
    if (repair === repairs) return { status: 'failed', reason: violation.message, commit, diff }
    workspace = await freshCheckout(climb.id, commit, 'validation', harness.data)
  }
}

/**
 * Trains a commit and decides whether to keep it. If the score has not yet varied with the seed, a gain is also
 * measured across seeds, since this commit may be the first to use randomness.
 */
async function judge(
  climb: Climb,
  { baseline, history }: prompts.PromptContext,
  commit: string,
): Promise<Outcome<ExperimentResult>> {
  const outcome = await evaluate(climb, commit)
  if (!outcome.ok) return outcome
  const { score } = outcome.value
  const gain = gainOf(climb.harness.direction, bestOf(baseline, history).score, score)
  let minGain = minGainOf(baseline, history)
  if (gain > 0 && minGain === 0 && baseline.seeds.length > 1) {
    const seeds = await acrossSeeds(climb, commit, score)
    if (!seeds.ok) return seeds
    minGain = noiseOf(seeds.value)
  }
  return { ok: true, value: { ...verdictOn(gain, minGain), score, minGain } }
}

async function rejectionReason(files: readonly string[], protect: readonly string[]): Promise<string | undefined> {
  if (files.length === 0) return 'It changed nothing, or only files that git ignores.'
  const { default: picomatch } = await import('picomatch')
  // The name of a folder stands for all that is in it.
  const globs = protect
    .map((glob) => glob.replace(/^\.?\//, ''))
    .flatMap((glob) => (picomatch.scan(glob).isGlob ? glob : [glob, path.posix.join(glob, '**')]))
  const touched = files.filter((file) => picomatch.isMatch(file, globs, { dot: true }))
  return touched.length > 0 ? `It touched what is protected: ${listOf(touched)}.` : undefined
}

/** Exceeding a limit that was set outside the experiment ends the whole climb. */
function failsOnlyExperiment(error: unknown, experimentId: string): boolean {
  return EXPERIMENT_FAILURES.has(codeOf(error) ?? '') && (limitsOf(error)?.startsWith(`${experimentId}/`) ?? true)
}
