import { z } from 'zod'
import {
  callback,
  checkOptions,
  positiveCount,
  runStep,
  scopeOptions,
  titleOf,
  type ScopeOptions,
} from '../run/index.js'

interface RepeatUntilOptions<State> extends ScopeOptions {
  /** The maximum number of iterations. */
  times: number
  /** The initial state. */
  state: State
  /** Returns the next state. Each call is a step, and `iteration` counts from 1. */
  action: (state: State, iteration: number) => State | Promise<State>
  /** Called after each iteration, and again on a resume. The loop stops when it returns true. */
  until?: (state: State, iteration: number) => boolean | Promise<boolean>
}

// An alias, not an interface, so that a user's declaration files can inline it: they cannot import it.
type Repeated<State> = {
  state: State
  iterations: number
  /** Which option ended the loop. */
  stoppedBy: 'until' | 'times'
}

const optionsSchema = z.strictObject({
  ...scopeOptions,
  times: positiveCount,
  state: z.unknown().optional(),
  action: callback,
  until: callback.optional(),
})

/** Applies `action` to a state up to `times` times, and returns the final state and why the loop stopped. */
export function repeatUntil<State>(name: string, options: RepeatUntilOptions<State>): Promise<Repeated<State>> {
  checkOptions(optionsSchema, options, titleOf('repeatUntil', name))
  const { times, state: first, action, until, ...scoped } = options

  async function body(state: State): Promise<Repeated<State>> {
    for (let iterations = 1; ; iterations++) {
      state = await runStep({
        name: 'iteration',
        kind: 'item',
        input: state,
        body: (given) => action(given, iterations),
      })
      if (await until?.(state, iterations)) return { state, iterations, stoppedBy: 'until' }
      if (iterations >= times) return { state, iterations, stoppedBy: 'times' }
    }
  }
  return runStep({ ...scoped, name, kind: 'loop', group: true, input: first, body })
}
