import path from 'node:path'
import { codeOf, messageOf } from '../../errors.js'
import { isObject } from '../../formats/json.js'
import { clip, listOf } from '../../formats/phrases.js'
import { agent, step, type StepContext } from '../../index.js'
import { repo } from '../../tools/index.js'
import { commitCheckout, withoutCheckoutPaths } from './checkouts.js'
import { doubtsOfExperiment } from './doubts.js'
import { judge, type Standings } from './judge.js'
import type { Role } from './options.js'
import * as prompts from './prompts.js'
import type { Experiment } from './records.js'
import { formatScore } from './rules.js'
import { evaluate, workingCheckout, type Climb } from './trials.js'

const MAX_REASON_LENGTH = 4000

const READ_TOOLS = [repo.list, repo.read, repo.search]
const WRITE_TOOLS = [...READ_TOOLS, repo.edit, repo.write, repo.delete]

/** Error codes that fail one experiment, and do not end the climb. */
const EXPERIMENT_FAILURES = new Set([
  'limit',
  'refusal',
  'truncated',
  'context_overflow',
  'empty_summary',
  'bad_generation',
  'uncommittable',
])

type ExperimentResult = Omit<Experiment, 'number' | 'title' | 'plan'>

/** Where an experiment begins. `history` holds the experiments that have ended by then. */
interface Start extends Standings {
  number: number
  parent: number
}

/** An experiment in flight, as later ones see it. */
export interface Earlier {
  title: Promise<string>
  result: Promise<Experiment>
  /** All experiments up to this one, without those that ran out of the climb's limits. */
  history: Promise<readonly Experiment[]>
}

/** An experiment's agents and trainings, with what they are told. */
interface Work {
  climb: Climb
  briefing: prompts.Briefing
  /** The commit that it builds on. */
  base: string
  /** Resolves once every earlier experiment has been judged. */
  before: Promise<readonly Experiment[]>
}

/** Begins one experiment, as a step. It moves no branch, so its record alone decides whether it was kept. */
export function experiment(climb: Climb, start: Start, inFlight: readonly Earlier[]): Earlier {
  const { number, parent, baseline, history } = start
  const base = history.find((each) => each.number === parent)?.commit ?? baseline.commit
  const before = inFlight.at(-1)?.history ?? Promise.resolve(history)
  let announce: (title: string) => void
  const announced = new Promise<string>((resolve) => (announce = resolve))

  async function body(_input: unknown, { id, warn, summarize }: StepContext): Promise<Experiment> {
    const others =
      inFlight.length === 0 ? [] : await step('others', () => Promise.all(inFlight.map(({ title }) => title)))
    const work = { climb: { ...climb, control: base }, briefing: { ...start, climb, others }, base, before }
    let proposal = { title: 'No proposal', plan: '' }
    let result: ExperimentResult
    try {
      const workspace = await workingCheckout(climb, base)
      const veto = await propose(work, workspace, (made) => (proposal = made))
      announce(proposal.title)
      result = veto ?? (await implement(work, proposal, workspace))
    } catch (error) {
      if (!failsOnlyExperiment(error, id)) throw error
      result = { status: 'failed', reason: messageOf(error) }
    }
    for (const { code, message } of result.doubts ?? []) warn(code, message)
    const done = { number, parent, ...proposal, ...result, reason: clip(result.reason, MAX_REASON_LENGTH) }
    summarize(summaryOf(done, climb.harness.metric))
    return done
  }

  const env = { STEPBOOK_SLOT: String(climb.slot) }
  const result = step('experiment', { number, parent: base }, body, { group: true, env })
  // A replay returns the result without running the body, and so does not announce the title.
  const title = Promise.race([announced, result.then((done) => done.title)])
  const ended = result.catch((error: unknown) => {
    if (limitsOf(error) === undefined) throw error
    return []
  })
  const after = Promise.all([before, ended]).then(([earlier, done]) => earlier.concat(done))
  for (const derived of [title, after]) derived.catch(() => undefined)
  return { title, result, history: after }
}

/** The step whose `limits` were exceeded, if that is what the error reports. */
export function limitsOf(error: unknown): string | undefined {
  return isObject(error) && typeof error.limitsOf === 'string' ? error.limitsOf : undefined
}

/** Has the proposer revise its proposal until the critic approves. Returns a result only if the critic never does. */
async function propose(
  { climb, briefing }: Work,
  workspace: string,
  onProposal: (proposal: prompts.Proposal) => void,
): Promise<ExperimentResult | undefined> {
  const { proposer, critic, repairs = 1 } = climb.options
  let vetoed: prompts.Vetoed | undefined
  for (let revision = 0; ; revision++) {
    const [prompt, output] = [prompts.proposalPrompt(briefing, vetoed), prompts.proposalSchema]
    const { title, plan } = await agent('propose', { tools: READ_TOOLS, ...proposer, prompt, output, workspace })
    // These become a commit's message, which can hold no NUL.
    const proposal = { title: clip(title.replace(/[\s\0]+/g, ' '), 120), plan: clip(plan.replaceAll('\0', ''), 8000) }
    onProposal(proposal)

    const veto = await vetoOf('critique', critic, prompts.critiquePrompt(briefing, proposal), workspace)
    if (veto === undefined) return undefined
    if (revision === repairs || climb.isVersion1)
      return { status: 'rejected', reason: `The critic rejected it: ${veto}` }
    vetoed = { proposal, veto }
  }
}

async function implement(work: Work, proposal: prompts.Proposal, firstCheckout: string): Promise<ExperimentResult> {
  const { climb, briefing, base } = work
  const { implementer, reviewer, protect = [], repairs = 1 } = climb.options
  const message = `${proposal.title}\n\n${proposal.plan}\n`
  let workspace = firstCheckout
  let fault: prompts.Fault | undefined

  for (let repair = 0; ; repair++) {
    const prompt = prompts.implementationPrompt(briefing, proposal, fault)
    await agent('implement', { tools: WRITE_TOOLS, ...implementer, prompt, workspace })
    const { commit, files, diff } = await commitCheckout(workspace, base, message, climb.harness.result)
    const rejection = await rejectionReason(files, protect)
    if (rejection) return { status: 'rejected', reason: rejection, diff }

    const veto = await vetoOf('review', reviewer, prompts.reviewPrompt(briefing, proposal, diff), workspace)
    const outcome =
      veto === undefined
        ? await train(work, commit, diff)
        : { code: 'review', message: `The reviewer rejected it: ${veto}` }
    if ('status' in outcome) return { ...outcome, commit, diff }
    fault = outcome
    if (repair === repairs)
      return { status: veto === undefined ? 'failed' : 'rejected', reason: fault.message, commit, diff }
    workspace = await workingCheckout(climb, commit)
  }
}

/** The first training overlaps with earlier experiments. The verdict waits for theirs. */
async function train(
  { climb, briefing, before }: Work,
  commit: string,
  diff: string,
): Promise<ExperimentResult | prompts.Fault> {
  const faultOf = ({ code, message }: prompts.Fault): prompts.Fault => ({
    code,
    message: withoutCheckoutPaths(message),
  })
  const first = await evaluate(climb, commit)
  if (!first.ok) return faultOf(first.violation)
  const standings = { baseline: briefing.baseline, history: await before }
  const verdict = await judge(climb, standings, commit, first.value.score)
  if (!verdict.ok) return faultOf(verdict.violation)

  const result = { ...verdict.value, training: first.value.training }
  const doubts = doubtsOfExperiment(climb.harness, standings, { ...result, number: briefing.number, diff })
  return { ...result, doubts: doubts.length > 0 ? doubts : undefined }
}

/** Asks an agent, if the role is filled, and returns its reason if it does not approve. */
async function vetoOf(
  name: string,
  role: Role | undefined,
  prompt: string,
  workspace: string,
): Promise<string | undefined> {
  if (!role) return undefined
  const { approve, reason } = await agent(name, {
    tools: READ_TOOLS,
    ...role,
    prompt,
    output: prompts.verdictSchema,
    workspace,
  })
  return approve ? undefined : reason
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

function summaryOf({ number, title, status, score, reason }: Experiment, metric: string): string {
  const scored = score === undefined ? '' : `, ${metric} ${formatScore(score)}`
  const [cause = ''] = reason.split(/ Its output ended:|\n/, 1)
  return `Experiment ${number} ${status}${scored}: ${clip(title, 60)}. ${clip(cause, 120)}`
}

/** Exceeding a limit that was set outside the experiment ends the whole climb. */
function failsOnlyExperiment(error: unknown, experimentId: string): boolean {
  return EXPERIMENT_FAILURES.has(codeOf(error) ?? '') && (limitsOf(error)?.startsWith(`${experimentId}/`) ?? true)
}
