import type { Scope } from './scope.js'
import { unwrap } from './thrown.js'

/** Knows which step each error came out of, so that a resume can reopen just the steps that a fatal one passed through. */
export class Failures {
  private readonly ofObjects = new WeakMap<object, string>()
  private readonly ofPrimitives = new Map<unknown, string>()

  /** Notes that the flow is being given this error by this step. */
  trace(error: unknown, step: string): void {
    if (error instanceof Object) this.ofObjects.set(error, step)
    else this.ofPrimitives.set(error, step)
  }

  /**
   * The steps behind an error that ended this scope. Siblings that failed in the same instant count too: no code was
   * given their errors, so they are as good as unfinished.
   */
  causesOf(error: unknown, scope: Scope | undefined): string[] | undefined {
    const traced = [...unwrap(error)].map((each) =>
      each instanceof Object ? this.ofObjects.get(each) : this.ofPrimitives.get(each),
    )
    const unseen = [...(scope?.tree() ?? [])].filter((each) => each.hasUnseenFailure && each.state !== 'closed')
    const causes = new Set([...traced.filter((id) => id !== undefined), ...unseen.map(({ id }) => id)])
    return causes.size > 0 ? [...causes] : undefined
  }
}
