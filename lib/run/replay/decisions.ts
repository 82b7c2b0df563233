import type { z } from 'zod'
import { Refusal } from '../../errors.js'
import { approvalSchema } from '../../formats/approval.js'
import { isObject, type Json } from '../../formats/json.js'
import { fromJsonSchema } from '../../formats/schemas.js'
import { describeIssues, readTyped } from '../../formats/typed.js'
import { findStep, rulesOf, type History, type PastStep, type ResumeEntry, type Waiting } from '../state/index.js'
import { encode, type ValueStore } from '../values/index.js'

const FORK_ADVICE = 'Retry it if that is safe, or fork the run from an earlier step.'

/** What a person has decided about a stopped run. A step is named by its id, or by an ending of just one id. */
export interface Decisions {
  /** Answers to questions, and results for steps that were cut off or failed. */
  answers?: Record<string, unknown>
  /** Steps to run again, though they are `once` or failed. */
  retry?: string[]
  /** Steps whose records stand, though their input has changed or they failed. */
  keep?: string[]
}

/** An answer as a person typed it, to be read as its question's schema asks. */
export class TypedAnswer {
  constructor(readonly text: string) {}
}

/** Works out what a resume reopens, keeps and answers, or else the steps that still need a person's decision. */
export function decide(
  history: History,
  { answers = {}, retry = [], keep = [] }: Decisions,
  values: ValueStore,
): { changes: Omit<ResumeEntry, 'type'>; waiting: Waiting[] } {
  const namesSteps = keep.length + retry.length + Object.keys(answers).length > 0
  const reachable = namesSteps ? [...history.root.descendants((step) => !step.result || step.failed)] : []
  const open = reachable.filter((step) => !step.result || step.failed)
  const kept = keep.map((name) => findStep(name, reachable, 'a recorded step'))
  const retried = retry.map((name) => findStep(name, open, 'a step that failed or was cut off'))
  const answered = Object.entries(answers).map(([name, value]) => {
    const step = findStep(name, open.filter(takesAnswer), 'a step that can be given an answer')
    return { step, json: checkedAnswer(step, value, values) }
  })

  const named = new Set([...retried, ...answered.map(({ step }) => step)])
  const fatal = failureChain(history, history.fatal, kept)
  const failed = failureChain(history, [...history.fatal, ...[...named].map(({ id }) => id)], kept)
  const once = failed.filter((step) => step.once)
  // Decisions about one failure are taken together, so all of them are asked for again if any is missing.
  const waiting = once.some((step) => !named.has(step)) ? once.map(onceDecision) : []
  if (!fatal.some((step) => step.once || named.has(step))) waiting.push(...cleanUpDecision(fatal))
  if (waiting.length > 0) return { changes: { answers: byId(answered.filter(({ step }) => !step.failed)) }, waiting }

  const ids = (steps: PastStep[]): string[] | undefined =>
    steps.length > 0 ? [...new Set(steps)].map(({ id }) => id) : undefined
  return { changes: { answers: byId(answered), reopened: ids([...failed, ...retried]), kept: ids(kept) }, waiting }
}

function byId(answered: { step: PastStep; json: Json }[]): Record<string, Json> | undefined {
  return answered.length > 0 ? Object.fromEntries(answered.map(({ step, json }) => [step.id, json])) : undefined
}

/** These steps if they failed, the failures that they came from, and the failed steps around them. */
function failureChain(history: History, ids: string[], kept: PastStep[]): PastStep[] {
  const chain = new Set<PastStep>()
  const add = (step: PastStep | undefined): void => {
    if (!step?.failed || chain.has(step) || kept.includes(step)) return
    chain.add(step)
    for (const cause of step.result?.caused_by ?? []) add(history.get(cause))
    add(step.parent)
  }
  for (const id of ids) add(history.get(id))
  return [...chain]
}

function onceDecision({ id }: PastStep): Waiting {
  return { id, kind: 'decision', message: `This once step failed, and may have taken effect in part. ${FORK_ADVICE}` }
}

/** A `catch` or `finally` may have destroyed what the failed step needs. It would be in a scope that the error crossed. */
function cleanUpDecision(chain: PastStep[]): Waiting[] {
  const later = chain.map((step) => step.undoneBy ?? step.followedBy()).find((step) => step && !chain.includes(step))
  const byAge = chain.toSorted((a, b) => (a.result?.seq ?? 0) - (b.result?.seq ?? 0))
  const origin = byAge.find(takesAnswer) ?? byAge[0]
  if (!origin || !later) return []
  const message = `It failed, and then ${later.id} ran, which may have undone what it needs and will not run again.`
  return [{ id: origin.id, kind: 'decision', message: `${message} ${FORK_ADVICE}` }]
}

function takesAnswer(step: PastStep): boolean {
  return rulesOf(step).takesAnswer
}

function checkedAnswer(step: PastStep, given: unknown, values: ValueStore): Json {
  return values.save(encode(validAnswer(step, given, values), 'the answer', step.id))
}

/** An answer as its step will get it. Refuses one that does not fit the schema that the journal has. */
export function validAnswer(step: PastStep, given: unknown, values: ValueStore): unknown {
  const schema = answerSchemaOf(step, values)
  const answer = given instanceof TypedAnswer ? readTyped(given.text, schema) : given
  const fault = schema?.safeParse(answer).error
  if (fault) {
    throw new Refusal('bad_answer', `the answer to ${step.id} is refused, and it stays open: ${describeIssues(fault)}`)
  }
  return answer
}

function answerSchemaOf(step: PastStep, values: ValueStore): z.ZodType | undefined {
  if (step.isApproval) return approvalSchema
  const input = rulesOf(step).hasAnswerSchema ? values.recorded(step.input) : undefined
  return isObject(input) && isObject(input.schema) ? fromJsonSchema(input.schema) : undefined
}
