import { codeOf, messageOf } from '../errors.js'
import { maskText } from '../formats/secrets.js'
import type {
  EndEntry,
  HookedStep,
  LoadedRun,
  PastStep,
  RunHandle,
  RunResult,
  StepEntry,
  TestHooks,
} from '../run/index.js'
import { Difference } from './difference.js'

type Outcome = { output: unknown } | { error: string }

/** The test hooks of a replay: runs the bodies of groups, blocks new work, and stops at the first difference. */
export class ReplayVerifier implements TestHooks {
  /**
   * The `end` record, if the flow ran to its end. A run that was stopped early says nothing about what would follow.
   */
  private readonly end: EndEntry | undefined
  /** Steps whose results a person supplied, which their bodies would not return again. */
  private readonly answered: Set<string>
  /** The steps that were unfinished when the run stopped, and that the flow has not reached yet. */
  private readonly unreached = new Set<PastStep>()
  private opened?: RunHandle

  constructor(
    private readonly original: LoadedRun,
    private readonly liveTools: boolean,
  ) {
    const { end, root } = original.history
    this.end = end?.output !== undefined || end?.error !== undefined ? end : undefined
    this.answered = new Set(
      original.records.flatMap((record) => (record.type === 'resume' ? Object.keys(record.answers ?? {}) : [])),
    )
    // Unless a resume has left some of them behind, an SDK's finished requests must all be made again.
    const hasDiverged = original.records.some(({ code }) => code === 'request_changed')
    for (const step of root.descendants()) step.isExpected = !hasDiverged && step.result !== undefined && !step.failed
    for (const step of root.descendants()) if (!step.result && !this.isGroup(step)) skipChildren(step)
    for (const step of root.descendants(({ result }) => !result)) {
      if (!this.end && !step.result && !step.mayBeSkipped) this.unreached.add(step)
    }
  }

  /** The run that is being replayed, once it is open. */
  get run(): RunHandle {
    if (!this.opened) throw new Error('the replay has not been opened')
    return this.opened
  }

  onOpen(run: RunHandle): void {
    this.opened = run
    run.whileIdle(() => run.stop({ status: 'waiting', reason: 'the replay has ended', waiting: [] }))
  }

  mayRun(step: HookedStep): boolean {
    const { run } = this
    const { id, past, parentPast, input } = step
    const isAllRecorded = parentPast ? parentPast.result !== undefined : this.end !== undefined
    if (!past && isAllRecorded) void step.refuse(this.unexpected(id, run.values.read(input)))
    if (past && this.unreached.delete(past) && !past.kept && !step.childrenHoldInput) {
      const [recorded, now] = [this.original.read(past.input), run.values.read(input)]
      if (run.fingerprint(recorded) !== run.fingerprint(now)) {
        void step.refuse(new Difference(id, 'was called with a different input', recorded, now))
        return false
      }
    }
    if (past && this.isGroup(past) && past.children.length > 0) return true
    // The replay queue skips a missing caller only while something awaits it, and a halted branch never would.
    void run.replay.drained()
    return false
  }

  readonly rerun = {
    includes: (past: PastStep): boolean => {
      if (past.kept || this.answered.has(past.id)) return false
      // A call that was never charged is one that `limits` rejected.
      if (past.kind === 'tool') return this.liveTools && !past.once && past.spent.tool_calls > 0
      // A group that ran out of time would now wait for a child that has no result.
      return this.isGroup(past) && !(past.failed && past.children.some(({ result }) => !result) && this.timedOut(past))
    },

    run: async (step: HookedStep): Promise<void> => {
      const { past, id } = step
      if (!past?.result) return
      if (past.kind === 'tool' && step.once) return skipChildren(past)
      const now: Outcome = await step.runBody().then(
        (output) => ({ output }),
        (error: unknown) => ({ error: maskText(messageOf(error)) }),
      )
      const recorded = this.outcomeOf(past.result)
      if (this.run.fingerprint(now) === this.run.fingerprint(recorded)) return
      await step.refuse(this.missing(past) ?? new Difference(id, 'has a different result', recorded, now))
    },
  }

  /** Throws unless the flow asked for every recorded step, and ended as it did. */
  checkEnding({ status, output, reason = '' }: RunResult): void {
    const { run } = this
    const now = status === 'completed' ? { output } : status === 'failed' ? { error: reason } : { stopped: status }
    const missing = this.missing()
    if (missing && status !== 'failed') throw missing
    if (!this.end && !missing) return

    const recorded = this.end && this.outcomeOf(this.end)
    if (status === 'failed' && recorded && 'error' in recorded) recorded.error = this.end?.reason ?? ''
    if (run.fingerprint(now) !== run.fingerprint(recorded))
      throw new Difference(null, 'ended differently', recorded, now)
    if (missing) throw missing
  }

  /** A loop item that calls steps is assumed to keep its side effects in them. */
  private isGroup({ group, kind, children }: PastStep): boolean {
    return group || (kind === 'item' && children.length > 0)
  }

  private timedOut({ result }: PastStep): boolean {
    const error = this.original.read(result?.error)
    return codeOf(error) === 'timeout' || messageOf(error).startsWith('time cap')
  }

  private outcomeOf({ output, error }: Pick<StepEntry, 'output' | 'error'>): Outcome {
    const { read } = this.original
    return error === undefined ? { output: read(output) } : { error: messageOf(read(error)) }
  }

  private missing(within?: PastStep): Difference | undefined {
    const step = [...this.run.replay.unasked(), ...this.unreached].find(
      ({ id, optional }) => !optional && (!within || id.startsWith(`${within.id}/`)),
    )
    return step && new Difference(step.id, 'is recorded, but is no longer called', this.callOf(step), undefined)
  }

  private unexpected(id: string, input: unknown): Difference {
    const [next] = this.run.replay.unasked().sort((a, b) => a.calledAt - b.calledAt)
    return new Difference(id, 'is not in the recorded run', next && this.callOf(next), { step: id, input })
  }

  private callOf({ id, input }: PastStep): object {
    return { step: id, input: this.original.read(input) }
  }
}

/** Marks a step's descendants as optional: a step whose body does not run never requests them. */
function skipChildren(step: PastStep): void {
  for (const inner of step.descendants()) inner.optional = true
}
