import { clip, listOf } from '../../formats/phrases.js'
import { z } from '../../index.js'
import type { Violation } from '../contract/violation.js'
import type { Harness } from './harness.js'
import type { Baseline, Experiment } from './records.js'
import { bestOf, formatScore, isKept, minGainOf } from './rules.js'

/** Prompts list this many of the latest experiments, and this many of the latest that were kept. */
const HISTORY_LENGTH = 12

/** What the proposer answers. */
export const proposalSchema = z.object({
  title: z.string().min(1).describe('One line, as the subject of a commit'),
  plan: z.string().describe('What to change, and why it should help'),
})

/** What the critic answers. */
export const critiqueSchema = z.object({ approve: z.boolean(), reason: z.string() })

export type Proposal = z.infer<typeof proposalSchema>

/** Everything that an experiment's agents are told about the climb. */
export interface PromptContext {
  goal: string
  protect: readonly string[]
  harness: Harness
  baseline: Baseline
  history: readonly Experiment[]
}

/** Asks for one change that has not been tried. */
export function proposalPrompt(promptContext: PromptContext): string {
  const task = 'Read the code, and propose one experiment: a single change that the history has not tried.'
  return sections(briefing(promptContext), historyOf(promptContext), task)
}

/** Asks whether a proposal is worth a training. */
export function critiquePrompt(promptContext: PromptContext, proposal: Proposal): string {
  const task = 'Approve this unless it repeats the history, cannot fit the budget, or games the score.'
  return sections(briefing(promptContext), historyOf(promptContext), described(proposal), task)
}

/** Asks for a proposal to be implemented or, given a violation, for the last attempt to be fixed. */
export function implementationPrompt(promptContext: PromptContext, proposal: Proposal, violation?: Violation): string {
  const task = violation
    ? `The files hold a try at this experiment, which failed (${violation.code}). Mend it.\n\n${violation.message}`
    : 'Make this change and no other. The harness trains and scores it after you answer.'
  return sections(briefing(promptContext), described(proposal), task)
}

function briefing({ goal, protect, harness, baseline, history }: PromptContext): string {
  const minGain = minGainOf(baseline, history)
  const rules =
    `The aim is to ${harness.direction} ${harness.metric} on the validation set. A change is kept only if it ` +
    `gains${minGain > 0 ? ` ${formatScore(minGain)} or more` : ''}.`
  const guarded = protect.length > 0 ? `A change to any of these is rejected: ${listOf(protect, 40)}.` : ''
  return sections(goal, rules, guarded, harness.contractText)
}

function historyOf({ baseline, history }: PromptContext): string {
  const included = new Set([...history.filter(isKept).slice(-HISTORY_LENGTH), ...history.slice(-HISTORY_LENGTH)])
  const lines = history
    .filter((experiment) => included.has(experiment))
    .map(({ number, title, status, score, reason }) => {
      const outcome = score === undefined ? status : `${status}, ${formatScore(score)}`
      return `${number}. ${title} (${outcome}) ${shortened(reason)}`
    })
  const scores = `The baseline scored ${formatScore(baseline.score)}, and the files as they are ${formatScore(bestOf(baseline, history).score)}.`
  return sections('## History', scores, lines.join('\n'))
}

/** Some languages put the cause of a crash first, and others last. */
function shortened(reason: string): string {
  const line = reason.replace(/\s+/g, ' ')
  return line.length <= 600 ? line : `${clip(line, 400)} ${line.slice(-200).toWellFormed()}`
}

function described({ title, plan }: Proposal): string {
  return sections(`## Experiment: ${title}`, plan)
}

function sections(...texts: string[]): string {
  return texts.filter(Boolean).join('\n\n')
}
