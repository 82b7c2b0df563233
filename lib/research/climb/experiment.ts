import path from 'node:path'
import { codeOf, messageOf } from '../../errors.js'
import { isObject } from '../../formats/json.js'
import { clip, listOf } from '../../formats/phrases.js'
import { agent, step, type StepContext } from '../../index.js'
import { repo } from '../../api/tools.js'
import type { Outcome, Violation } from '../contract/violation.js'
import { noiseOf } from '../statistics.js'
import { commitCheckout, freshCheckout, withoutCheckoutPaths } from './checkouts.js'
import type { ClimbOptions } from './options.js'
import * as prompts from './prompts.js'
import type { Baseline, Experiment } from './records.js'
import { bestOf, gainOf, minGainOf, verdictOn } from './rules.js'
import { acrossSeeds, evaluate, type Climb } from './trials.js'

const LONGEST_REASON = 4000

const READING = [repo.list, repo.read, repo.search]
const WRITING = [...READING, repo.edit, repo.write, repo.delete]

/** The ways in which one agent can fail while the next may yet do well. */
const SETBACKS = new Set(['limit', 'refusal', 'truncated', 'context_overflow', 'uncommittable'])

type Ending = Omit<Experiment, 'number' | 'title' | 'plan'>

/** One experiment, as a step. It moves no branch, so its record alone decides whether it was kept. */
export function experiment(climb: Climb, baseline: Baseline, history: readonly Experiment[]): Promise<Experiment> {
  const { options, harness } = climb
  const situation = { goal: options.goal, protect: options.protect ?? [], harness, baseline, history }
  const input = { number: history.length + 1, parent: bestOf(baseline, history).commit }

  async function body({ number, parent }: typeof input, { id }: StepContext): Promise<Experiment> {
    let proposal = { title: 'No proposal', plan: '' }
    try {
      const workspace = await freshCheckout(climb.id, parent, 'validation', harness.data)
      proposal = await propose(options, situation, workspace)
      const ending =
        (await veto(options, situation, proposal, workspace)) ?? (await attempt(climb, situation, proposal, workspace))
      return { number, ...proposal, ...ending, reason: clip(ending.reason, LONGEST_REASON) }
    } catch (error) {
      if (!isSetback(error, id)) throw error
      return { number, ...proposal, status: 'failed', reason: clip(messageOf(error), LONGEST_REASON) }
    }
  }
  return step('experiment', input, body, { group: true })
}

/** The step whose `limits` an error says were spent. */
export function limitsOf(error: unknown): string | undefined {
  return isObject(error) && typeof error.limitsOf === 'string' ? error.limitsOf : undefined
}

async function propose(
  { proposer }: ClimbOptions,
  situation: prompts.Situation,
  workspace: string,
): Promise<prompts.Proposal> {
  const prompt = prompts.proposalPrompt(situation)
  const output = prompts.proposalSchema
  const { title, plan } = await agent('propose', { tools: READING, ...proposer, prompt, output, workspace })
  // These become a commit's message, which can hold no NUL.
  return { title: clip(title.replace(/[\s\0]+/g, ' '), 120), plan: clip(plan.replaceAll('\0', ''), 8000) }
}

async function veto(
  { critic }: ClimbOptions,
  situation: prompts.Situation,
  proposal: prompts.Proposal,
  workspace: string,
): Promise<Ending | undefined> {
  if (!critic) return undefined
  const prompt = prompts.critiquePrompt(situation, proposal)
  const output = prompts.critiqueSchema
  const { approve, reason } = await agent('critique', { tools: READING, ...critic, prompt, output, workspace })
  return approve ? undefined : { status: 'rejected', reason: `The critic turned it down: ${reason}` }
}

async function attempt(
  climb: Climb,
  situation: prompts.Situation,
  proposal: prompts.Proposal,
  firstCheckout: string,
): Promise<Ending> {
  const { harness, options } = climb
  const { implementer, repairs = 1 } = options
  const best = bestOf(situation.baseline, situation.history)
  const message = `${proposal.title}\n\n${proposal.plan}\n`
  let workspace = firstCheckout
  let violation: Violation | undefined

  for (let repair = 0; ; repair++) {
    const prompt = prompts.implementationPrompt(situation, proposal, violation)
    await agent('implement', { tools: WRITING, ...implementer, prompt, workspace })
    const { commit, files, diff } = await commitCheckout(workspace, best.commit, message, harness.resultFile)
    const objection = await objectionTo(files, situation.protect)
    if (objection) return { status: 'rejected', reason: objection, diff }

    const outcome = await judge(climb, situation, commit)
    if (outcome.ok) return { ...outcome.value, commit, diff }
    violation = { ...outcome.violation, message: withoutCheckoutPaths(outcome.violation.message) }
    if (repair === repairs) return { status: 'failed', reason: violation.message, commit, diff }
    workspace = await freshCheckout(climb.id, commit, 'validation', harness.data)
  }
}

/**
 * Trains a commit and gives the verdict. While no seed has been seen to matter, a gain is also measured across seeds,
 * since this may be the commit that brings chance in.
 */
async function judge(climb: Climb, { baseline, history }: prompts.Situation, commit: string): Promise<Outcome<Ending>> {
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

async function objectionTo(files: readonly string[], protect: readonly string[]): Promise<string | undefined> {
  if (files.length === 0) return 'It changed nothing, or only files that git ignores.'
  const { default: picomatch } = await import('picomatch')
  // The name of a folder stands for all that is in it.
  const globs = protect
    .map((glob) => glob.replace(/^\.?\//, ''))
    .flatMap((glob) => (picomatch.scan(glob).isGlob ? glob : [glob, path.posix.join(glob, '**')]))
  const touched = files.filter((file) => picomatch.isMatch(file, globs, { dot: true }))
  return touched.length > 0 ? `It touched what is protected: ${listOf(touched)}.` : undefined
}

/** A limit around the experiment is no setback: it ends the climb. */
function isSetback(error: unknown, experimentId: string): boolean {
  return SETBACKS.has(codeOf(error) ?? '') && (limitsOf(error)?.startsWith(`${experimentId}/`) ?? true)
}
