import { encode } from '../values/index.js'
import { Attempts } from './attempts.js'
import type { HookedStep } from './host.js'
import type { Step } from './step-records.js'

/** The view of a step that test hooks get. */
export function hookedStep<Input, Output>(step: Step<Input, Output>): HookedStep {
  const { run, scope, spec, input } = step
  const { id, past } = scope
  return {
    id,
    kind: spec.kind,
    once: Boolean(spec.once),
    childrenHoldInput: spec.childrenHoldInput,
    input,
    past,
    parentPast: scope.parent?.past,
    async runBody() {
      const attempts = new Attempts(step)
      // The recorded failure was an attempt, and this one stands in for it.
      if (past?.failed) attempts.number--
      try {
        return run.values.read(encode(await attempts.runUnrecorded(spec.body), 'output', id))
      } catch (error) {
        attempts.frame?.scope.cancel(error)
        throw error
      }
    },
    refuse(error) {
      run.refuse(error)
      return scope.halt()
    },
  }
}
