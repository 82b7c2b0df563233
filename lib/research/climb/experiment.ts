import path from 'node:path'
import { codeOf, messageOf } from '../../errors.js'
import { isObject } from '../../formats/json.js'
import { clip, listOf } from '../../formats/phrases.js'
import { agent, exec, step, type ExecResult, type StepContext } from '../../index.js'
import { repo } from '../../tools/index.js'
import { failureOf, type Outcome, type Violation } from '../contract/violation.js'
import { commitCheckout, freshCheckout, withoutCheckoutPaths } from './checkouts.js'
import type { Harness, Measurement } from './harness.js'
import type { ClimbOptions } from './options.js'
import * as prompts from './prompts.js'
import type { Baseline, Experiment } from './records.js'
import { bestOf, gainOf, verdictOn } from './rules.js'

/** Every experiment and the held-out run use this seed, so that they differ in their code alone. */
export const SEED = 1

const LONGEST_REASON = 4000

const READING = [repo.list, repo.read, repo.search]
const WRITING = [...READING, repo.edit, repo.write, repo.delete]

/** The ways in which one agent can fail while the next may yet do well. */
const SETBACKS = new Set(['limit', 'refusal', 'truncated', 'context_overflow'])

/** What stays the same throughout a climb. */
export interface Climb {
  id: string
  options: ClimbOptions
  harness: Harness
}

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

    const outcome = await evaluate(climb, commit)
    if (outcome.ok) {
      const { score } = outcome.value
      const verdict = verdictOn(gainOf(harness.direction, best.score, score), situation.baseline.minGain)
      return { ...verdict, score, commit, diff }
    }
    violation = { ...outcome.violation, message: withoutCheckoutPaths(outcome.violation.message) }
    if (repair === repairs) return { status: 'failed', reason: violation.message, commit, diff }
    workspace = await freshCheckout(climb.id, commit, 'validation', harness.data)
  }
}

/** Scores a commit from a checkout of its own, so that nothing which an agent or the check left behind has a part in it. */
async function evaluate({ id, options, harness }: Climb, commit: string): Promise<Outcome<Measurement>> {
  const { check, contract } = options
  const { timeoutSeconds } = contract
  const checkout = (): Promise<string> => freshCheckout(id, commit, 'validation', harness.data)
  if (check) {
    const run = (): Promise<ExecResult> => exec('command', check, { sandbox: true, timeoutSeconds })
    const ended = await step('check', run, { group: true, workspace: await checkout() })
    const failure = failureOf(check, ended, timeoutSeconds)
    if (failure) return failure
  }
  return harness.measure(await checkout(), 'validation', SEED)
}

async function objectionTo(files: readonly string[], protect: readonly string[]): Promise<string | undefined> {
  if (files.length === 0) return 'It changed nothing.'
  const { default: picomatch } = await import('picomatch')
  // The name of a folder stands for all that is in it.
  const globs = protect.flatMap((glob) => (picomatch.scan(glob).isGlob ? glob : [glob, path.posix.join(glob, '**')]))
  const touched = files.filter((file) => picomatch.isMatch(file, globs, { dot: true }))
  return touched.length > 0 ? `It touched what is protected: ${listOf(touched)}.` : undefined
}

/** A limit around the experiment is no setback: it ends the climb. */
function isSetback(error: unknown, experimentId: string): boolean {
  return SETBACKS.has(codeOf(error) ?? '') && (limitsOf(error)?.startsWith(`${experimentId}/`) ?? true)
}
