// Trains a commit and scores it, each time in a fresh checkout, so that nothing but the commit decides its score.
import { exec, step, type ExecResult } from '../../index.js'
import { codeOf, messageOf } from '../../errors.js'
import { failureOf, violated, type Outcome, type Violated } from '../contract/violation.js'
import { mean } from '../statistics.js'
import { freshCheckout, type Owner } from './checkouts.js'
import type { Environment } from './environment.js'
import { VALIDATION, type Harness, type Measurement, type Part } from './harness.js'
import type { ClimbOptions } from './options.js'
import type { Training } from './records.js'
import { isMachineUnproven, mustStartAgain, observe, wasRepairedMeanwhile } from './trainings.js'

/** What the steps of a climb share. */
export interface Climb extends Owner {
  options: ClimbOptions
  harness: Harness
  /** Absent in version 1. */
  environment?: Environment
  /** The commit that it began from. */
  start: string
  /** A commit that has been trained before. If that crashes too, the machine is at fault. */
  control?: string
  /** As in `Baseline`. Absent until that has been scored. */
  examples?: number
  /**
   * Whether its `setup` record has no version. Such a climb keeps the prompts and the steps that it began with, so that
   * it replays: one seed for each experiment, no check of the machine, and no baseline on the test set.
   */
  isVersion1: boolean
}

export interface Trial extends Measurement {
  training?: Training
}

/** A checkout for agents and checks, with the validation set. */
export function workingCheckout(climb: Climb, commit: string): Promise<string> {
  return freshCheckout(climb, { commit, set: VALIDATION.set }, climb.harness.furnish(VALIDATION))
}

/** Runs the climb's check on a commit, and scores it with the first seed if that passes. */
export async function evaluate(climb: Climb, commit: string): Promise<Outcome<Trial>> {
  const { check } = climb.options
  if (check) {
    const checkOf = (each: string): Promise<Outcome<null>> => runCheck(climb, each, check)
    const checked = await onSoundMachine(climb, () => checkOf(commit), checkOf)
    if (!checked.ok) return checked
  }
  return validate(climb, commit, 1)
}

async function runCheck(climb: Climb, commit: string, check: readonly string[]): Promise<Outcome<null>> {
  const { timeoutSeconds } = climb.options.contract
  const run = (): Promise<ExecResult> => exec('command', check, { sandbox: true, timeoutSeconds })
  const workspace = await workingCheckout(climb, commit)
  const ended = await step('check', run, {
    group: true,
    workspace,
    sandbox: { hide: climb.environment?.originalsOf(workspace) ?? [] },
  })
  return failureOf(check, ended, timeoutSeconds) ?? { ok: true, value: null }
}

/** A commit's validation score with one seed: the mean over the folds, if there are several. */
export async function validate(climb: Climb, commit: string, seed: number): Promise<Outcome<Trial>> {
  const trials: Trial[] = []
  for (let fold = 0; fold < (climb.harness.data?.folds ?? 1); fold++) {
    const outcome = await onSoundMachine(climb, () => trial(climb, commit, { ...VALIDATION, fold }, seed))
    if (!outcome.ok) return outcome
    trials.push(outcome.value)
  }
  const examples = trials.reduce((sum, each) => sum + (each.examples ?? 0), 0) || undefined
  const value = { ...trials[0], score: mean(trials.map(({ score }) => score)), examples }
  return unlikeBaseline(climb.examples, examples) ?? { ok: true, value }
}

/** A mean over other examples than the baseline's cannot be compared with it. */
export function unlikeBaseline(expected: number | undefined, examples = 0): Violated | undefined {
  if (expected === undefined || examples === expected) return undefined
  return violated(
    'malformed',
    `The scorer scored ${examples} of this commit's examples, and ${expected} of the baseline's.`,
  )
}

/** A commit's score on the test set. `onTrained` may call steps on the checkout, as the scripts left it. */
export function test(
  climb: Climb,
  commit: string,
  seed: number,
  onTrained?: (checkout: string) => Promise<unknown>,
): Promise<Outcome<Trial>> {
  return onSoundMachine(climb, () => trial(climb, commit, { set: 'test', fold: 0 }, seed, onTrained))
}

async function trial(
  climb: Climb,
  commit: string,
  part: Part,
  seed: number,
  onTrained?: (checkout: string) => Promise<unknown>,
): Promise<Outcome<Trial>> {
  const { harness, environment, start, options, isVersion1 } = climb
  // A library's own copy of a data set has the held-out labels.
  const datasets = (harness.secrets.length > 0 && environment?.python?.datasets) || []
  let checkout: string
  let ran: Outcome<unknown>
  do {
    checkout = await freshCheckout(climb, { commit, set: part.set }, harness.furnish(part))
    const sandbox = { hide: [...datasets, ...(environment?.originalsOf(checkout) ?? [])] }
    ran = await harness.contractFor(part).run('run', { seed, split: part.set }, { workspace: checkout, sandbox })
  } while (await step('was-cut-off', (_input, context) => !options.checkpoints && mustStartAgain(context)))
  if (!ran.ok) return ran

  const seen = isVersion1 ? undefined : await step('observe', (_input, context) => observe(checkout, context))
  await onTrained?.(checkout)
  const scored = await harness.score({ ...part, owner: climb, checkout, value: ran.value, commit, start })
  if (!scored.ok) return scored
  const { metrics, isConstant } = scored.value
  const training = seen && { ...seen, metrics: { ...seen.metrics, ...metrics }, isConstant }
  return { ok: true, value: { ...scored.value, training } }
}

/**
 * Repeats work that has crashed through the machine's fault, once the machine has been fixed. `controlWork` does the
 * like with another commit.
 */
async function onSoundMachine<Value>(
  climb: Climb,
  work: () => Promise<Outcome<Value>>,
  controlWork = (commit: string): Promise<Outcome<unknown>> => trial(climb, commit, VALIDATION, 1),
): Promise<Outcome<Value>> {
  const { id, environment, control, options } = climb
  if (!environment) return work()
  const mayOverlap = control !== undefined && (options.parallel ?? 1) > 1

  async function tryControl(commit: string): Promise<string | undefined> {
    const outcome = await orCrash(controlWork(commit))
    if (!isCrash(outcome)) return undefined
    return `A commit that has worked before now fails: ${outcome.violation.message}`
  }
  for (;;) {
    const outcome = await orCrash(work())
    if (!isCrash(outcome)) return outcome
    const needsControl =
      control !== undefined && (await step('is-machine-unproven', (_input, context) => isMachineUnproven(id, context)))
    const wasMachine =
      (await environment.wasAtFault(needsControl ? () => tryControl(control) : undefined)) ||
      (mayOverlap && (await step('was-repaired', (_input, context) => wasRepairedMeanwhile(id, context))))
    if (!wasMachine) return outcome
  }
}

/** A program can be missing because an experiment deleted it, or because the machine lacks it. */
function orCrash<Value>(running: Promise<Outcome<Value>>): Promise<Outcome<Value>> {
  return running.catch((error: unknown) => {
    if (codeOf(error) !== 'no_such_program') throw error
    return violated('crash', messageOf(error))
  })
}

function isCrash(outcome: Outcome<unknown>): outcome is Violated {
  return !outcome.ok && outcome.violation.code === 'crash'
}
