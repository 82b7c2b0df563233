import { addSpend, maxSpend, NO_SPEND, unconfirmed, type Spend } from '../../envelope.js'
import { isAuxiliary, parentId } from './ids.js'
import { rulesOf } from './kinds.js'
import { PastStep } from './past-step.js'
import {
  messageIdIn,
  needsPerson,
  type AttemptEntry,
  type ChargeEntry,
  type EndEntry,
  type ForkEntry,
  type HandoffEntry,
  type JournalRecord,
  type OnceCall,
  type Recorded,
  type ResumeEntry,
  type RunSpend,
  type StartEntry,
  type StepEntry,
  type WarnEntry,
} from './records.js'

/** The state of a run, folded from its records. */
export class History {
  /** Stands for the flow itself, and so holds the run's totals. */
  readonly root = new PastStep('', '', 'flow', undefined)
  /** The last `end`, unless a `resume` came after it. */
  end?: Recorded<EndEntry>
  /** The failed steps that the run's fatal error came from, until a resume has dealt with them. */
  fatal: string[] = []
  /** Whether the latest resume continued a run that had failed. */
  followsFailure = false
  /** How many processes have worked on the run. The records of each are a segment. */
  segments = 0
  /** The `seq` of the latest step record. */
  latestResult = 0
  /** Once steps of the run that this one was forked from, which nobody has yet allowed it to repeat. */
  onceBeforeFork: OnceCall[] = []
  /** Whether a machine that was lost may have run `once` steps of which the journal knows nothing. */
  mayHaveLostOnce = false
  /** The ids of the messages and answers that have been received or skipped. */
  readonly messageIds = new Set<string>()

  private readonly steps = new Map<string, PastStep>()
  /** Steps that the current process started and did not finish, with what each holds. */
  private readonly open = new Map<PastStep, { since: number; reserved?: Spend }>()
  /** The current process: it had run for `seconds` at the time `since`, and its last record is of `until`. */
  private segment?: { seconds: number; since: string; until: string }

  constructor(records: readonly JournalRecord[]) {
    for (const record of records) this.apply(record)
    this.closeSegment()
  }

  /** What the run has spent, whether or not it has ended. */
  get spend(): RunSpend {
    return this.end?.spend ?? { ...this.root.spent, seconds: Math.round(this.root.seconds * 1000) / 1000 }
  }

  get(id: string): PastStep | undefined {
    return this.steps.get(id)
  }

  apply(record: JournalRecord): void {
    if (record.type === 'run' || record.type === 'resume') this.openSegment(record.at)
    if (record.type === 'handoff') this.closeSegment()
    if (this.segment) this.segment.until = record.at
    if (this.segment && record.type === 'clock')
      Object.assign(this.segment, { seconds: record.seconds, since: record.at })

    const messageId = messageIdIn(record)
    if (messageId !== undefined) this.messageIds.add(messageId)

    if (record.type === 'start') this.applyStart(record)
    else if (record.type === 'attempt') this.applyAttempt(record)
    else if (record.type === 'charge') this.applyCharge(record)
    else if (record.type === 'step') this.applyResult(record)
    else if (record.type === 'resume') this.applyResume(record)
    else if (record.type === 'fork') this.applyFork(record)
    else if (record.type === 'handoff') this.applyHandoff(record)
    else if (record.type === 'end') this.applyEnd(record)
    else if (record.type === 'warn') this.applyWarning(record)
    else if (record.type === 'race') for (const step of this.known([record.id])) step.hasLost = record.lost
  }

  /** Applies the decisions of a resume. */
  applyResume({
    reopened = [],
    kept = [],
    answers = {},
    refused,
    model,
    base_url,
    at,
  }: ResumeEntry & { at?: string }): void {
    // Whoever retries a once step has found that a lost machine got no further than that, in that branch.
    const frontier = this.end?.waiting?.filter(needsPerson).map(({ id }) => this.get(id)) ?? []
    const isRetried = (step?: PastStep): boolean => Boolean(step?.once && !step.result && reopened.includes(step.id))
    if (frontier.length > 0 && frontier.every(isRetried)) this.mayHaveLostOnce = false

    this.followsFailure = this.end?.status === 'failed'
    this.end = undefined
    this.fatal = []
    for (const step of this.known(reopened)) {
      reopen(step)
      step.undoneBy = undefined
    }
    for (const step of this.known([...reopened, ...Object.keys(answers)])) step.isCleared = true
    for (const step of this.known(refused === undefined ? [] : [refused])) step.unnamedRefused = true
    for (const step of this.known(kept)) for (const each of [step, ...step.descendants()]) each.kept = true
    const givenAt = at === undefined ? Date.now() : Date.parse(at)
    for (const step of this.known(Object.keys(answers))) step.answer = { value: answers[step.id] ?? null, at: givenAt }
    // Another server has asked for no wait.
    if (model === undefined && base_url === undefined) return
    for (const step of this.steps.values()) if (rulesOf(step).callsModel) step.backoff = undefined
  }

  private applyWarning({ kept = [], dropped = [] }: WarnEntry): void {
    for (const step of this.known(kept)) step.kept = true
    for (const step of this.known(dropped)) step.isDropped = true
  }

  private applyStart(record: Recorded<StartEntry>): void {
    const step = this.called(record)
    this.chargeReservation(step)
    step.once = record.once === true
    step.cutOff = true
    step.startedAt ??= Date.parse(record.at)
    this.open.set(step, { since: this.open.get(step)?.since ?? this.runningTime, reserved: record.reserved })
  }

  private applyAttempt(record: Recorded<AttemptEntry>): void {
    const step = this.steps.get(record.id)
    if (!step) return
    const open = this.open.get(step)
    if (open) open.reserved = undefined
    charge(step, record.spend)
    if (record.retry_in_seconds === undefined) return

    step.attempts++
    step.retriesUsed++
    step.backoff = { seconds: record.retry_in_seconds, since: Date.parse(record.at) }
    this.reopenForRetry(step, undefined)
  }

  private applyCharge({ id, spend, late }: Recorded<ChargeEntry>): void {
    const step = this.steps.get(id) ?? this.root
    const open = this.open.get(step)
    if (late) charge(step, spend)
    else if (open) open.reserved = maxSpend(open.reserved ?? NO_SPEND, spend)
  }

  /** Reopens the failed steps inside a step that is retried. An agent keeps the tool failures that its model has seen. */
  private reopenForRetry(parent: PastStep, causes: string[] | undefined): void {
    for (const step of parent.children) {
      step.optional = true
      this.chargeReservation(step)
      const { result } = step
      const isHandled = rulesOf(parent).runsTools && !causes?.includes(step.id)
      if (result && (!step.failed || step.once || isHandled)) continue
      if (result) {
        step.undoneBy ??= step.followedBy()
        reopen(step)
      }
      this.reopenForRetry(step, result?.caused_by)
    }
  }

  /** A call whose end never arrived keeps its whole reservation. */
  private chargeReservation(step: PastStep): void {
    const open = this.open.get(step)
    if (!open?.reserved) return
    charge(step, unconfirmed(open.reserved))
    open.reserved = undefined
  }

  private applyResult(record: Recorded<StepEntry>): void {
    const step = this.called(record)
    // Most steps spend nothing, and a long run would keep a copy of that for each.
    if (isFree(record.spend)) record.spend = NO_SPEND
    step.result = record
    this.latestResult = record.seq
    step.answer = undefined
    // This record has the input that the step was last asked for with, so `--keep` no longer matters.
    step.kept = false
    if (step.failed) step.attempts++
    step.seconds += record.ms / 1000
    this.open.delete(step)
    charge(step, record.spend)
  }

  /** What was in flight at the fork's step is redone from the start, and is not the fork's to pay for. */
  private applyFork({ seconds, once }: Recorded<ForkEntry>): void {
    this.open.clear()
    this.segment = undefined
    this.root.seconds = seconds
    this.onceBeforeFork = once
    for (const step of this.steps.values()) {
      step.isCleared = false
      if (!step.result) step.startedAt = undefined
    }
  }

  private applyHandoff({ usd = 0, override }: Recorded<HandoffEntry>): void {
    charge(this.root, { ...NO_SPEND, usd })
    // A refund comes after the run has ended, and counts in what it has spent all the same.
    if (this.end && usd !== 0) this.end = { ...this.end, spend: { ...this.end.spend, usd: this.root.spent.usd } }
    if (override === undefined) return
    this.mayHaveLostOnce = true
    for (const step of this.steps.values()) step.isCleared = false
  }

  private applyEnd(record: Recorded<EndEntry>): void {
    this.closeSegment()
    this.root.seconds = record.spend.seconds
    this.end = record
    this.fatal = record.caused_by ?? []
    // A step that is still waiting has rejected whatever answer it had.
    for (const step of this.known(record.waiting?.map(({ id }) => id) ?? [])) step.answer = undefined
  }

  private called(record: Recorded<StartEntry | StepEntry>): PastStep {
    const { id, name, kind, group, after, seq } = record
    let step = this.steps.get(id)
    if (!step) {
      const parent = this.steps.get(parentId(id)) ?? this.root
      step = new PastStep(id, name, kind, parent)
      ;(isAuxiliary(id) ? parent.auxiliarySteps : parent.children).push(step)
      this.steps.set(id, step)
      for (let outer = step.parent; outer; outer = outer.parent) outer.steps++
    }
    if (step.calledAt === 0 || step.optional) {
      step.calledAt = seq
      step.calledAfter = after ?? seq - 1
    }
    step.optional = step.isDropped = false
    step.call = record
    step.group = group === true
    step.external = record.external === true
    return step
  }

  private openSegment(at: string): void {
    this.closeSegment()
    this.segment = { seconds: 0, since: at, until: at }
    this.segments++
  }

  /** For how many seconds the current process had run at its last record. */
  private get runningTime(): number {
    if (!this.segment) return 0
    const { seconds, since, until } = this.segment
    return seconds + Math.max(0, Date.parse(until) - Date.parse(since)) / 1000
  }

  /** Ends the current segment, as if its process had died. Returns the steps whose model calls it left in flight. */
  closeSegment(): string[] {
    if (!this.segment) return []
    const { runningTime } = this
    const inFlight = [...this.open].flatMap(([{ id }, { reserved }]) => (reserved?.rounds ? id : []))
    for (const [step, open] of this.open) {
      this.chargeReservation(step)
      step.seconds += Math.max(0, runningTime - open.since)
    }
    this.root.seconds += runningTime
    this.open.clear()
    this.segment = undefined
    return inFlight
  }

  private known(ids: readonly string[]): PastStep[] {
    return ids.flatMap((id) => this.steps.get(id) ?? [])
  }
}

function reopen(step: PastStep): void {
  step.result = undefined
  step.cutOff = false
  step.retriesUsed = 0
  step.backoff = undefined
}

function isFree({ rounds, tool_calls, input_tokens, output_tokens, usd }: Spend): boolean {
  return rounds + tool_calls + input_tokens + output_tokens === 0 && usd === 0
}

function charge(step: PastStep, spend: Spend): void {
  if (isFree(spend)) return
  for (let each: PastStep | undefined = step; each; each = each.parent) each.spent = addSpend(each.spent, spend)
}
