import { z } from 'zod'
import { Budget, NO_SPEND } from '../../envelope.js'
import { endsWithin } from '../../timers.js'
import { currentFrame, Frame } from './frame.js'
import { callback, checkOptions, seconds, titleOf, type StepContext } from './options.js'
import { runStep } from './run-step.js'
import type { Run } from './run.js'
import { Scope } from './scope.js'

interface StopHandler {
  name: string
  fn: (context: StepContext) => unknown
  timeoutSeconds: number
}

const stopHandlers = new WeakMap<Scope, StopHandler[]>()

const DEFAULT_SECONDS = 1
/** How long a busy machine gets to record a handler's timeout. If the journal has failed, that never happens. */
const RECORDING_SECONDS = 1
const argumentsSchema = z.object({ fn: callback })
const optionsSchema = z.strictObject({ timeoutSeconds: seconds.optional() })

/**
 * Registers clean-up for the enclosing step or flow, in case the run is interrupted, aborted or cancelled inside it. It runs as a
 * step, for a second unless told otherwise, and may not call a model or a tool.
 */
export function onStop(
  name: string,
  fn: (context: StepContext) => unknown,
  options: { timeoutSeconds?: number } = {},
): void {
  const title = titleOf('onStop', name)
  checkOptions(argumentsSchema, { fn }, title)
  checkOptions(optionsSchema, options, title)
  const { timeoutSeconds = DEFAULT_SECONDS } = options
  const { scope } = currentFrame()
  if (!stopHandlers.has(scope)) stopHandlers.set(scope, [])
  stopHandlers.get(scope)?.push({ name, fn, timeoutSeconds })
}

/**
 * Runs the handlers of all that is unfinished, innermost and latest first. They share their time, so the next
 * begins once the one before has used its share.
 */
export async function runStopHandlers(run: Run): Promise<void> {
  const handlers = stopHandlersOf(run).reverse()
  const began = performance.now()
  const running: Promise<unknown>[] = []
  for (const [index, { scope, handler }] of handlers.entries()) {
    const left = Math.max(Math.round(handler.timeoutSeconds * 1000 - (performance.now() - began)), 50) / 1000
    const done = runHandler(run, scope, { ...handler, timeoutSeconds: left })
    running.push(endsWithin(left + RECORDING_SECONDS, done))
    await endsWithin(left / (handlers.length - index), done)
  }
  await Promise.all(running)
}

/** The handlers of all that is unfinished, outermost and earliest first. */
export function stopHandlersOf(run: Run): { scope: Scope; handler: StopHandler }[] {
  return [...run.root.tree()]
    .filter(({ isFinished }) => !isFinished)
    .flatMap((scope) => (stopHandlers.get(scope) ?? []).map((handler) => ({ scope, handler })))
}

function runHandler(run: Run, owner: Scope, { name, fn, timeoutSeconds }: StopHandler): Promise<unknown> {
  // With no parent it is out of the stop's reach, and with a budget of its own a cap that is spent does not hinder it.
  const budget = new Budget({}, { spent: NO_SPEND, steps: 0 })
  const scope = new Scope(owner.id, { ...owner.inherited, budget, mayRepeat: false, inCleanUp: true })
  const frame = new Frame(run, scope, run.newMark('stop'))
  const body = async (_: null, context: StepContext): Promise<null> => {
    await fn(context)
    return null
  }
  return frame.call(() => runStep({ name, kind: 'stop', input: null, timeoutSeconds, body }))
}
