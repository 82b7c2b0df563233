import { codeOf, messageOf } from '../errors.js'
import { maskText } from '../formats/secrets.js'
import {
  currentScope,
  encode,
  Tries,
  type Encoded,
  type EndEntry,
  type LoadedRun,
  type PastStep,
  type Run,
  type RunResult,
  type Scope,
  type StepEntry,
  type StepSpec,
  type TestHooks,
} from '../run/index.js'
import { Difference } from './difference.js'

type Outcome = { output: unknown } | { error: string }

/** Directs a replay: runs the bodies of groups, lets nothing new run, and stops at the first difference. */
export class ReplayVerifier implements TestHooks {
  /** The `end` of a run whose flow ran to its end. One that was stopped short says nothing of what would have followed. */
  private readonly end: EndEntry | undefined
  /** Steps whose results a person gave, so that their bodies would not give them again. */
  private readonly answered: Set<string>
  /** The steps that a run was stopped short in, and that the flow has yet to come to. */
  private readonly unreached = new Set<PastStep>()

  constructor(
    private readonly recording: LoadedRun,
    private readonly liveTools: boolean,
  ) {
    const { end, root } = recording.history
    this.end = end?.output !== undefined || end?.error !== undefined ? end : undefined
    this.answered = new Set(
      recording.records.flatMap((record) => (record.type === 'resume' ? Object.keys(record.answers ?? {}) : [])),
    )
    for (const step of root.descendants()) if (!step.result && !this.isGroup(step)) passOver(step)
    for (const step of root.descendants(({ result }) => !result)) {
      if (!this.end && !step.result && !step.optional) this.unreached.add(step)
    }
  }

  mayRun<Input, Output>(scope: Scope, spec: StepSpec<Input, Output>): boolean {
    const { run, past, parent, id } = scope
    const isAllRecorded = parent?.past ? parent.past.result !== undefined : this.end !== undefined
    if (!past && isAllRecorded) void scope.refuse(this.unexpected(run, id, spec.input))
    if (past && this.unreached.delete(past) && !past.kept && !spec.childrenHoldInput) {
      const [recorded, now] = [this.recording.read(past.input), run.values.read(encode(spec.input, 'input', id))]
      if (run.fingerprint(recorded) !== run.fingerprint(now)) {
        void scope.refuse(new Difference(id, 'is asked for with another input', recorded, now))
        return false
      }
    }
    if (past && this.isGroup(past) && past.children.length > 0) return true
    // The queue gives up on a missing caller only while somebody waits on it, and a halted branch never would.
    void run.replay.drained()
    return false
  }

  readonly rerun = {
    includes: (past: PastStep): boolean => {
      if (past.kept || this.answered.has(past.id)) return false
      // A call that was never charged is one that `limits` turned down.
      if (past.kind === 'tool') return this.liveTools && !past.once && past.spent.tool_calls > 0
      // A group that ran out of time would now wait for a child that has no result.
      return this.isGroup(past) && !(past.failed && past.children.some(({ result }) => !result) && this.timedOut(past))
    },

    run: async <Input, Output>(scope: Scope, spec: StepSpec<Input, Output>, input: Encoded): Promise<void> => {
      const { run, past, id } = scope
      if (!past?.result) return
      if (past.kind === 'tool' && spec.once) return passOver(past)
      const tries = new Tries(scope, spec, input, () => undefined)
      if (past.failed) tries.attempt--
      let now: Outcome
      try {
        const output = await tries.aside((value, context) => spec.body(value, context, currentScope()))
        now = { output: run.values.read(encode(output, 'output', id)) }
      } catch (error) {
        tries.current?.cancel(error)
        now = { error: maskText(messageOf(error)) }
      }
      const recorded = this.outcomeOf(past.result)
      if (run.fingerprint(now) === run.fingerprint(recorded)) return
      await scope.refuse(this.missing(run, past) ?? new Difference(id, 'has another result', recorded, now))
    },
  }

  /** Throws unless the flow asked for every recorded step, and ended as it did. */
  judgeEnding(run: Run, { status, output, reason = '' }: RunResult): void {
    const now = status === 'completed' ? { output } : status === 'failed' ? { error: reason } : { stopped: status }
    const missing = this.missing(run)
    if (missing && status !== 'failed') throw missing
    if (!this.end && !missing) return

    const recorded = this.end && this.outcomeOf(this.end)
    if (status === 'failed' && recorded && 'error' in recorded) recorded.error = this.end?.reason ?? ''
    if (run.fingerprint(now) !== run.fingerprint(recorded)) throw new Difference(null, 'ends otherwise', recorded, now)
    if (missing) throw missing
  }

  /** An item of a loop that calls steps is taken to have its effects in them. */
  private isGroup({ group, kind, children }: PastStep): boolean {
    return group || (kind === 'item' && children.length > 0)
  }

  private timedOut({ result }: PastStep): boolean {
    const error = this.recording.read(result?.error)
    return codeOf(error) === 'timeout' || messageOf(error).startsWith('time cap')
  }

  private outcomeOf({ output, error }: Pick<StepEntry, 'output' | 'error'>): Outcome {
    const { read } = this.recording
    return error === undefined ? { output: read(output) } : { error: messageOf(read(error)) }
  }

  private missing(run: Run, within?: PastStep): Difference | undefined {
    const step = [...run.replay.unasked(), ...this.unreached].find(
      ({ id, optional }) => !optional && (!within || id.startsWith(`${within.id}/`)),
    )
    return step && new Difference(step.id, 'is recorded, but is no longer asked for', this.callOf(step), undefined)
  }

  private unexpected(run: Run, id: string, input: unknown): Difference {
    const [next] = run.replay.unasked().sort((a, b) => a.calledAt - b.calledAt)
    return new Difference(id, 'is not in the recording', next && this.callOf(next), { step: id, input })
  }

  private callOf({ id, input }: PastStep): object {
    return { step: id, input: this.recording.read(input) }
  }
}

/** A step that is not entered will not ask for its children. */
function passOver(step: PastStep): void {
  for (const inner of step.descendants()) inner.optional = true
}
