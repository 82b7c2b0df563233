import { unwrap } from '../values/index.js'
import type { Scope } from './scope.js'

/** Knows which steps each error came out of, so that a resume can reopen just those that a fatal one passed through. */
export class Failures {
  private readonly ofObjects = new WeakMap<object, string[]>()
  private readonly ofPrimitives = new Map<unknown, string[]>()

  /** Notes that the flow is being given this error by this step. */
  trace(error: unknown, step: string): void {
    this.set(error, [step])
  }

  /** Has an error stand for others too, which were met while it was on its way and will not be thrown. */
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
    const unseen = [...(scope?.tree() ?? [])].flatMap(({ unseenFailures = [] }) => [...unseenFailures])
    const inner = [...(scope?.tree((each) => each === scope || each.state !== 'closed') ?? [])].slice(1)
    const causes = new Set([...traced, ...unseen, ...inner.flatMap(({ lastFailure }) => lastFailure ?? [])])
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
