import { Breach, type Spend } from '../../envelope.js'
import { codeOf, messageOf } from '../../errors.js'
import { runningNow } from '../../pauses.js'
import type { Details, StartEntry, StepEntry } from '../state/index.js'
import { encode, encodeThrown, type Encoded } from '../values/index.js'
import { Tries } from './attempts.js'
import { Once } from './once.js'
import type { StepSpec } from './options.js'
import type { Run } from './run.js'
import type { Scope } from './scope.js'
import { Unawaited, type Call } from './unawaited.js'

/** A step's result as the journal holds it. */
export type Stored = { output: Encoded } | { error: Encoded; causes?: string[] }

/** Steps that cannot change the workspace, and so need no snapshot. */
const FILELESS_KINDS = new Set(['model', 'agent', 'sleep', 'ask'])

/** Takes a step that has no recorded result from its call to its record. */
export class Execution<Input, Output> {
  private readonly run: Run
  private readonly tries: Tries<Input, Output>
  private readonly once: Once<Input, Output> | undefined
  private readonly calledAfter: number

  constructor(
    private readonly scope: Scope,
    private readonly spec: StepSpec<Input, Output>,
    private readonly input: Encoded,
    private readonly call: Call,
  ) {
    this.run = scope.run
    this.calledAfter = scope.run.order.latestGiven
    this.tries = new Tries(scope, spec, input, (reserved) => this.announce(reserved))
    this.once = spec.once ? new Once(scope, spec, input, this.tries) : undefined
  }

  /** Resolves once the result is on disk. If a stop leaves the step unfinished, it never does. */
  async result(): Promise<{ stored: Stored; seq: number }> {
    const { scope, run } = this
    // A parent must run again for its children to be replayed. Any other step is new work, and waits its turn.
    if (this.isReplaying && (!scope.past?.children.length || this.once?.wasCutOff)) await run.replay.drained()
    if (!scope.around.inCleanUp) run.checkClock()
    if (scope.cancelled) return scope.halt()

    scope.state = 'working'
    scope.isInDoubt = Boolean(this.spec.once)
    run.onStart?.(scope.id)
    const began = runningNow()
    const stored = await this.produce().catch((error: unknown) => this.failure(error))
    const ms = Math.max(0, Math.round(runningNow() - began))
    const snapshot = run.snapshots && !FILELESS_KINDS.has(this.spec.kind) ? await run.snapshots.take() : undefined
    if (this.isReplaying) {
      scope.state = 'idle'
      await run.replay.drained()
      scope.state = 'working'
    }
    if (scope.isSuperseded) return scope.halt()

    if ('error' in stored && scope.parent) (scope.parent.unseenFailures ??= new Set()).add(scope.id)
    scope.isInDoubt = false
    run.starts.writeUpTo(scope, 'error' in stored)
    const details = 'output' in stored ? this.spec.onSuccess?.() : undefined
    const fields: Details = { ...details, unawaited: this.unawaited(stored) }
    run.record(scope, { ...this.stepEntry(stored, ms), ...fields, snapshot })
    const seq = run.order.latestRecorded
    await run.recorder.durable()
    return { stored, seq }
  }

  private get isReplaying(): boolean {
    return !this.run.replay.isDrained && !this.scope.around.inCleanUp
  }

  private async produce(): Promise<Stored> {
    const { scope, spec, tries, once } = this
    // A step that waits for a reservation takes its place in the order only once it has one.
    if (!spec.admit) this.run.starts.add(scope, () => this.startEntry())

    if (scope.past?.answer && !spec.readsAnswer) return { output: { json: scope.past.answer.value } }
    const elsewhere = once?.ranElsewhere()
    if (elsewhere) {
      this.run.starts.add(scope, () => this.startEntry())
      return scope.park({
        kind: 'decision',
        message: `This once step ${elsewhere}, and is not repeated without leave.`,
      })
    }
    if (once?.mayHaveRun) {
      const output = await once.earlierResult()
      if (output) return { output }
    }

    try {
      return { output: encode(await tries.untilSuccess(), 'output', scope.id) }
    } catch (error) {
      if (!once || scope.cancelled) throw error
      return { output: await once.resultDespite(error) }
    }
  }

  private announce(reserved: Spend | undefined): Promise<void> | undefined {
    const { scope, spec, run } = this
    if (spec.admit || this.tries.attempt > (scope.past?.attempts ?? 0) + 1) {
      run.starts.add(scope, () => this.startEntry(reserved))
    }
    if (!(reserved || spec.once || spec.durable)) return undefined
    run.starts.write(scope)
    return run.recorder.durable()
  }

  private async failure(error: unknown): Promise<Stored> {
    const { scope, run, tries } = this
    if (error instanceof Breach) run.stop({ status: 'aborted', breach: error })
    if (scope.parent && !isEchoOf(scope.cancelled, error)) {
      const message = messageOf(error)
      run.attached(Unawaited).add(scope.parent, this.call, () => message)
    }
    if (!scope.cancelled) return { error: encodeThrown(error), causes: run.failures.causesOf(error, tries.current) }
    tries.cutShort(error)
    return scope.halt()
  }

  /** The failures that nothing has awaited, and whose calls a resume will not make again once this step is recorded. */
  private unawaited(stored: Stored): string[] | undefined {
    const calls = [...(this.tries.current?.failedCalls ?? [])]
    if ('error' in stored && this.scope.parent?.state === 'closed') calls.push(this.call)
    const ids = calls.filter(({ isAwaited }) => !isAwaited).map(({ id }) => id)
    return ids.length > 0 ? ids : undefined
  }

  private startEntry(reserved?: Spend): StartEntry & Details {
    const { attempt, details } = this.tries
    const once = this.spec.once ? true : undefined
    return { type: 'start', ...this.identity(), attempt, reserved: reserved && { ...reserved }, once, ...details }
  }

  private stepEntry(stored: Stored, ms: number): StepEntry {
    const { recorder } = this.run
    const result =
      'output' in stored
        ? { output: recorder.store(stored.output) }
        : { error: recorder.store(stored.error), caused_by: stored.causes }
    return { type: 'step', ...this.identity(), ...result, ms, spend: this.tries.spend, ...this.tries.details }
  }

  private identity(): Pick<StepEntry, 'id' | 'name' | 'kind' | 'group' | 'input' | 'after'> {
    const { name, kind, group } = this.spec
    const input = this.run.recorder.store(this.input)
    return {
      id: this.scope.id,
      name: name.toWellFormed(),
      kind,
      group: group || undefined,
      input,
      after: this.calledAfter < this.run.order.latestRecorded ? this.calledAfter : undefined,
    }
  }
}

/** Whether an error only says that the step was told to stop. */
function isEchoOf(cancelled: Scope['cancelled'], error: unknown): boolean {
  return cancelled !== undefined && (error === cancelled.reason || codeOf(error) === 'ABORT_ERR')
}
