import { unwrap } from '../values/index.js'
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
