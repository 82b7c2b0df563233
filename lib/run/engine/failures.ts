// What becomes of a step's failure: which error it led to, and whether any code awaited it.
import { messageOf } from '../../errors.js'
import type { History, PastStep } from '../state/index.js'
import { unwrap, type ValueStore } from '../values/index.js'
import type { Call } from './interest.js'
import type { Scope } from './scope.js'

/** Tracks which steps each error came from, so that a resume can retry just those that the fatal error passed through. */
export class Failures {
  private readonly ofObjects = new WeakMap<object, string[]>()
  private readonly ofPrimitives = new Map<unknown, string[]>()
  /** By caller: its steps whose failures are recorded, but have not been returned to it yet. */
  private readonly unreturned = new WeakMap<Scope, Set<string>>()
  /** By caller: the step whose failure it received, if it has called no step since. */
  private readonly lastReceived = new WeakMap<Scope, string>()

  noteCall(caller: Scope): void {
    this.lastReceived.delete(caller)
  }

  /** Notes that this step's failure is being recorded. */
  noteRecorded({ id, parent }: Scope): void {
    if (parent) this.unreturned.set(parent, (this.unreturned.get(parent) ?? new Set<string>()).add(id))
  }

  /** Notes that this step is throwing this error to its caller. */
  noteReturned({ id, parent }: Scope, error: unknown): void {
    this.set(error, [id])
    if (!parent) return
    this.unreturned.get(parent)?.delete(id)
    this.lastReceived.set(parent, id)
  }

  lastReceivedIn(caller: Scope): string | undefined {
    return this.lastReceived.get(caller)
  }

  /** Lets an error stand for others too, which occurred while it was on its way and will not be thrown. */
  merge(error: unknown, others: readonly unknown[]): void {
    this.set(
      error,
      [error, ...others].flatMap((each) => this.get(each)),
    )
  }

  /**
   * The steps behind an error that ended this scope. Failures in other branches count too if no step has followed
   * from them yet, since those branches are cut off and might as well not have got that far.
   */
  causesOf(error: unknown, scope: Scope | undefined): string[] | undefined {
    const traced = [...unwrap(error)].flatMap((each) => this.get(each))
    const unreturned = [...(scope?.tree() ?? [])].flatMap((each) => [...(this.unreturned.get(each) ?? [])])
    const inner = [...(scope?.tree((each) => each === scope || !each.isFinished) ?? [])].slice(1)
    const causes = new Set([...traced, ...unreturned, ...inner.flatMap((each) => this.lastReceived.get(each) ?? [])])
    return causes.size > 0 ? [...causes] : undefined
  }

  private get(error: unknown): string[] {
    return (error instanceof Object ? this.ofObjects.get(error) : this.ofPrimitives.get(error)) ?? []
  }

  private set(error: unknown, steps: string[]): void {
    if (error instanceof Object) this.ofObjects.set(error, steps)
    else this.ofPrimitives.set(error, steps)
  }
}

/** Finds the failures that no code looked at. A flow may handle one late, so the verdict waits until it has returned. */
export class Unawaited {
  /** By step. A failure of an earlier process has no message here, since that is in the journal. */
  private readonly failures = new Map<string, { call: Call; message?: string }>()
  /** By caller: its calls that had not been awaited when they failed. */
  private readonly failedCalls = new WeakMap<Scope, Set<Call>>()

  constructor(
    private readonly history: History,
    private readonly values: ValueStore,
  ) {}

  /** Notes that a call which was made in this scope has failed. */
  add(caller: Scope, call: Call, message?: string): void {
    this.failures.set(call.id, { call, message })
    if (!call.isAwaited) this.failedCalls.set(caller, (this.failedCalls.get(caller) ?? new Set<Call>()).add(call))
  }

  /** Notes a call of a step that the journal knows. The flow may return before a recorded failure has had its turn. */
  recall(caller: Scope, call: Call, past: PastStep): void {
    if (past.failed) this.add(caller, call)
    else this.failures.delete(call.id)
  }

  /**
   * The ids for the `unawaited` field of a step's record: the failures whose calls a resume will not make again. Those
   * are the ones inside its last attempt, and its own if its parent has already returned.
   */
  toRecord(step: Scope, attempt: Scope | undefined, ownFailure: Call | undefined): string[] | undefined {
    const calls = [...((attempt && this.failedCalls.get(attempt)) ?? [])]
    if (ownFailure && step.parent?.isFinished) calls.push(ownFailure)
    const ids = calls.filter(({ isAwaited }) => !isAwaited).map(({ id }) => id)
    return ids.length > 0 ? ids : undefined
  }

  /** Each step that failed and was never awaited, in this process or an earlier one, with its error's message. */
  all(): Map<string, string> {
    const { history, failures } = this
    const messages = new Map<string, string>()
    for (const { result } of history.root.descendants()) {
      if (!Array.isArray(result?.unawaited)) continue
      for (const id of result.unawaited.map(String)) if (!failures.has(id)) messages.set(id, this.recordedMessage(id))
    }
    for (const [id, { call, message }] of failures) {
      if (!call.isAwaited) messages.set(id, message ?? this.recordedMessage(id))
    }
    return messages
  }

  private recordedMessage(id: string): string {
    const error = this.history.get(id)?.result?.error
    return error === undefined ? '' : messageOf(this.values.recorded(error))
  }
}
