import { NO_SPEND, type Charge } from '../../envelope.js'
import { isObject, type Json } from '../../formats/json.js'
import { rulesOf } from './kinds.js'
import type { Recorded, StartEntry, StepEntry } from './records.js'

/** All that the journal says of one step. */
export class PastStep {
  readonly children: PastStep[] = []
  /** Steps of its `onStop` handlers and its `recover`. Those run anew each time, so replay never asks for them. */
  readonly auxiliarySteps: PastStep[] = []
  /** The latest record of its call. Its values may be on disk until they are read. */
  call?: Recorded<StartEntry | StepEntry>
  /** The `seq` of its first record, which is where its call stands in the order of the run. */
  calledAt = 0
  result?: Recorded<StepEntry>
  /** How many attempts have failed in all, and how many since it was last opened. */
  attempts = 0
  retriesUsed = 0
  once = false
  group = false
  /** The `seq` of the latest result that the flow had received when it called this step. */
  calledAfter = 0
  /** Whether its body may have had effects that no result accounts for. */
  cutOff = false
  /** When it first started, in milliseconds. */
  startedAt?: number
  /** Whether the flow is free not to ask for it, since it belongs to an earlier attempt of a parent. */
  optional = false
  /** Whether another SDK or program made the call. Such code need not repeat itself, nor keep its order. */
  external = false
  /** Set by a test's replay, for an external call that it must see again. */
  isExpected = false
  /** Whether `--keep` or `onChanged` has accepted it whatever its input. */
  kept = false
  /** `at` is when it was answered, in milliseconds. */
  answer?: { value: Json; at: number }
  /** Whether an answer to it is in the inbox. */
  hasUnreadAnswer = false
  /** Whether it is a question that has lost a race. */
  hasLost = false
  /** Whether a changed flow has stopped calling it. */
  isDropped = false
  /** The backoff after its last failed attempt, and when that began, in milliseconds. */
  backoff?: { seconds: number; since: number }
  /** Whether `--override` has let the run continue past this reply's calls to tools that the envelope does not name. */
  unnamedRefused = false
  /** What `followedBy` returned, for a failure that a parent's retry has since reopened. */
  undoneBy?: PastStep
  /** Whether a person has decided about it since the run was forked, or taken from a lost machine. */
  isCleared = false
  /** What it and its descendants have used, and for how long it has run. */
  spent: Charge = NO_SPEND
  steps = 0
  seconds = 0

  constructor(
    readonly id: string,
    readonly name: string,
    readonly kind: string,
    readonly parent: PastStep | undefined,
  ) {}

  get input(): Json {
    return this.call?.input ?? null
  }

  /** What a resume compares: the input, without the `request` that a model call's result adds to it. */
  get comparedInput(): Json {
    const { input } = this
    if (!isObject(input) || !('request' in input) || !rulesOf(this).callsModel) return input
    const { request, ...compared } = input
    return compared
  }

  /** Whether a replay neither waits for its call nor misses it. */
  get mayBeSkipped(): boolean {
    return this.optional || this.isDropped || (this.external && !this.isExpected)
  }

  /** Whether it is the question that a tool call waits for. */
  get isApproval(): boolean {
    return this.name === 'approve' && rulesOf(this).hasAnswerSchema && rulesOf(this.parent ?? this).runsTools
  }

  /** A question is open as soon as it is asked, although the run ends `waiting` only when all other work is done. */
  get isOpenQuestion(): boolean {
    return rulesOf(this).hasAnswerSchema && !this.result && !this.answer && !this.mayBeSkipped
  }

  get failed(): boolean {
    return this.result !== undefined && 'error' in this.result
  }

  get hasFinishedDescendant(): boolean {
    return this.children.some((child) => child.result !== undefined || child.hasFinishedDescendant)
  }

  /** A sibling that was called once its result was known, and has done something: a `finally`, if it failed. */
  followedBy(): PastStep | undefined {
    const seq = this.result?.seq ?? Infinity
    return this.parent?.children.find(
      (sibling) => sibling.calledAfter >= seq && ((sibling.result && !sibling.failed) || sibling.hasFinishedDescendant),
    )
  }

  /** Its descendants, parents first, without going into those that fail the test `enter`. */
  *descendants(enter: (step: PastStep) => boolean = () => true): Generator<PastStep> {
    const stack = [this.children.values()]
    for (let level; (level = stack.at(-1));) {
      const { value: step } = level.next()
      if (!step) stack.pop()
      else {
        yield step
        if (step.children.length > 0 && enter(step)) stack.push(step.children.values())
      }
    }
  }
}
