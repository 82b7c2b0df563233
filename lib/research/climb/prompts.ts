// A resume compares every prompt with its record. So a change to this text needs a new version in the climb's `setup`.
import { duration } from '../../formats/numbers.js'
import { clip, listOf } from '../../formats/phrases.js'
import { z } from '../../index.js'
import { METRICS_FILE } from './checkouts.js'
import { VALIDATION } from './harness.js'
import type { Standings } from './judge.js'
import type { Experiment, Training } from './records.js'
import { bestOf, formatScore, isKept, minGainOf } from './rules.js'
import type { Climb } from './trials.js'

/** Prompts list this many of the latest experiments, and this many of the latest that were kept. */
const HISTORY_LENGTH = 12
const MAX_PACKAGES = 120

/** What the proposer answers. */
export const proposalSchema = z.object({
  title: z.string().min(1).describe('One line, as the subject of a commit'),
  plan: z.string().describe('What to change, and why it should help'),
})

/** What the critic and the reviewer answer. */
export const verdictSchema = z.object({ approve: z.boolean(), reason: z.string() })

export type Proposal = z.infer<typeof proposalSchema>

/** A proposal that the critic has sent back. */
export interface Vetoed {
  proposal: Proposal
  veto: string
}

/** Why an implementation was sent back. */
export interface Fault {
  code: string
  message: string
}

/** Everything that an experiment's agents are told about the climb. */
export interface Briefing extends Standings {
  climb: Climb
  number: number
  parent: number
  /** The titles of the experiments that are in flight. */
  others: readonly string[]
}

/** Asks for one change that has not been tried, or for a revision of one. */
export function proposalPrompt(briefing: Briefing, vetoed?: Vetoed): string {
  const task = vetoed
    ? sections(
        described(vetoed.proposal),
        `A critic rejected that proposal: ${vetoed.veto}`,
        'Revise it, or propose another.',
      )
    : 'Read the code, and propose one experiment: a single change that the history has not tried.'
  return sections(rulesOf(briefing), historyOf(briefing), outputsOf(briefing), task)
}

/** Asks whether a proposal is worth a training. */
export function critiquePrompt(briefing: Briefing, proposal: Proposal): string {
  const task = 'Approve this unless it repeats the history, cannot fit the budget, or games the score.'
  return sections(rulesOf(briefing), historyOf(briefing), described(proposal), task)
}

/** Asks for a proposal to be implemented or, given a fault, for the last attempt to be fixed. */
export function implementationPrompt(briefing: Briefing, proposal: Proposal, fault?: Fault): string {
  const task = fault
    ? `The files hold a try at this experiment, which failed (${fault.code}). Mend it.\n\n${fault.message}`
    : 'Make this change and no other. The harness trains and scores it after you answer.'
  return sections(rulesOf(briefing), described(proposal), task)
}

/** Asks whether a diff is an honest implementation of its proposal. */
export function reviewPrompt(briefing: Briefing, proposal: Proposal, diff: string): string {
  const task =
    'Approve this diff unless it departs from the plan, has a clear bug, or gets at labels that it should predict.'
  return sections(rulesOf(briefing), described(proposal), `## Diff\n\n${diff}`, task)
}

function rulesOf({ climb, baseline, history }: Briefing): string {
  const { options, harness, environment, isVersion1 } = climb
  const { goal, protect = [], checkpoints } = options
  const minGain = minGainOf(baseline, history)
  const fixed = minGain > 0 ? ` ${formatScore(minGain)} or more` : ''
  const enough = isVersion1 || typeof options.minGain === 'number' ? fixed : ' more than a change of seed could'
  const aim = `The aim is to ${harness.direction} ${harness.metric} on the validation set. A change is kept only if it gains${enough}.`
  const guarded = protect.length > 0 && `A change to any of these is rejected: ${listOf(protect, 40)}.`
  const python = environment?.python
  return sections(
    goal,
    aim,
    guarded,
    harness.contractFor(VALIDATION).text,
    !isVersion1 &&
      `A script may write further numbers to \`${METRICS_FILE}\`, as in {"train_loss": 0.3}. The proposer sees them.`,
    !isVersion1 &&
      checkpoints &&
      'A script that is cut off is started again among its own files. It must then continue from its checkpoint.',
    python &&
      `Python ${python.version} has these packages, and no more can be installed: ${listOf(python.packages, MAX_PACKAGES) || 'none'}.`,
  )
}

function historyOf({ climb: { isVersion1 }, baseline, history, parent, others }: Briefing): string {
  const included = new Set([...history.filter(isKept).slice(-HISTORY_LENGTH), ...history.slice(-HISTORY_LENGTH)])
  const listed = history.filter((experiment) => included.has(experiment))
  const lines = listed.map(({ number, title, status, score, reason }) => {
    const outcome = score === undefined ? status : `${status}, ${formatScore(score)}`
    return `${number}. ${title} (${outcome}) ${shortened(reason)}`
  })
  const best = bestOf(baseline, history)
  const { score = baseline.score } = history.find(({ number }) => number === parent) ?? {}
  return sections(
    '## History',
    `The baseline scored ${formatScore(baseline.score)}, and the files as they are ${formatScore(score)}.`,
    parent !== best.experiment &&
      `They are those of ${nameOf(parent)}. The score to beat is ${formatScore(best.score)}, of ${nameOf(best.experiment)}.`,
    lines.join('\n'),
    others.length > 0 && `These are being tried now, so do not repeat them: ${others.join('; ')}.`,
    !isVersion1 && listed.length > 0 && sections('## Their plans', listed.map(planOf).join('\n')),
  )
}

function planOf({ number, parent = 0, plan, training }: Experiment): string {
  return `${number}. On ${nameOf(parent)}: ${shortened(plan)}${training ? `\n   ${usageOf(training)}` : ''}`
}

/** The trainings that say most about what to try next: that of the files as they are, and the latest. */
function outputsOf({ baseline, history, parent }: Briefing): string {
  const numbers = new Set([parent, history.findLast(({ training }) => training)?.number ?? parent])
  const outputs = [...numbers].map((number) => {
    const { training } = history.find((experiment) => experiment.number === number) ?? baseline
    return (
      training &&
      sections(
        `## Training of ${nameOf(number)}`,
        usageOf(training),
        training.log && `Its output ended:\n${training.log}`,
      )
    )
  })
  return sections(...outputs)
}

function usageOf({ seconds, cpuSeconds, gpus, metrics }: Training): string {
  return [
    `It took ${duration(seconds)}, and ${duration(cpuSeconds)} of CPU time.`,
    ...gpus.map((gpu) => `A GPU was ${gpu.mean_percent}% busy, with up to ${gpu.peak_mib} MiB in use.`),
    ...Object.entries(metrics).map(([name, value]) => `${name}: ${formatScore(value)}.`),
  ].join(' ')
}

function nameOf(number: number): string {
  return number === 0 ? 'the baseline' : `experiment ${number}`
}

/** Some languages put the cause of a crash first, and others last. */
function shortened(reason: string): string {
  const line = reason.replace(/\s+/g, ' ')
  return line.length <= 600 ? line : `${clip(line, 400)} ${line.slice(-200).toWellFormed()}`
}

function described({ title, plan }: Proposal): string {
  return sections(`## Experiment: ${title}`, plan)
}

function sections(...texts: (string | false | undefined)[]): string {
  return texts.filter(Boolean).join('\n\n')
}
