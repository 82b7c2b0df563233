import { codeOf, messageOf } from '../errors.js'
import { maskText } from '../formats/secrets.js'
import type { Director } from '../run/director.js'
import type { RunResult } from '../run/drive.js'
import { encode, type Encoded } from '../run/encode.js'
import type { PastStep } from '../run/past-step.js'
import type { StepSpec } from '../run/options.js'
import type { Recording } from '../run/recording.js'
import type { EndEntry, StepEntry } from '../run/records.js'
import type { Run } from '../run/run.js'
import { currentScope, type Scope } from '../run/scope.js'
import { Tries } from '../run/tries.js'
import { Difference } from './difference.js'

type Outcome = { output: unknown } | { error: string }

/** Directs a replay: runs the bodies of groups, lets nothing new run, and stops at the first difference. */
export class Referee implements Director {
  /** The `end` of a run whose flow ran to its end. One that was stopped short says nothing of what would have followed. */
  private readonly end: EndEntry | undefined

  constructor(
    private readonly recording: Recording,
    private readonly liveTools: boolean,
  ) {
    const { end } = recording.history
    this.end = end?.output !== undefined || end?.error !== undefined ? end : undefined
  }

  mayRun<Input, Output>(scope: Scope, { input }: StepSpec<Input, Output>): boolean {
    const { past, parent, id } = scope
    if (past) return this.isGroup(past) && past.children.length > 0
    const isAllRecorded = parent?.past ? parent.past.result !== undefined : this.end !== undefined
    if (isAllRecorded) void scope.refuse(this.unexpected(scope.run, id, input))
    return false
  }

  readonly rerun = {
    includes: (past: PastStep): boolean => {
      if (past.kind === 'tool') return this.liveTools && !past.once
      // A group that ran out of time would now wait for a child that has no result.
      return this.isGroup(past) && !(past.failed && past.children.some(({ result }) => !result) && this.timedOut(past))
    },

    run: async <Input, Output>(scope: Scope, spec: StepSpec<Input, Output>, input: Encoded): Promise<void> => {
      const { run, past, id } = scope
      if (!past?.result) return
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
    const step = run.replay.unasked().find(({ id }) => !within || id.startsWith(`${within.id}/`))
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
