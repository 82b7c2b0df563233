import { z } from 'zod'
import { codeOf, messageOf, StepbookError } from '../errors.js'
import { isObject } from '../formats/json.js'
import {
  callback,
  checkOptions,
  runStep,
  scopeOptions,
  titleOf,
  type ScopeOptions,
  type StepContext,
  type StepHandle,
} from '../run/index.js'
import { deadlineOf } from './deadline.js'

/**
 * A poll that starts near the deadline, or after it on a resume, still gets this long, or `deadlineSeconds` if less.
 */
const LAST_POLL_SECONDS = 30

type NoResult = undefined | null | false

interface PollUntilOptions<Value> extends ScopeOptions {
  /** Returns the result, or `undefined`, `null` or `false` to keep polling. Each call is a step. */
  poll: (context: StepContext) => Value | NoResult | Promise<Value | NoResult>
  everySeconds: number
  /** Wall-clock time from when the loop first started, including time while the run is stopped. */
  deadlineSeconds: number
  /** Clean-up, run as a step before the loop gives up. */
  onDeadline?: (context: StepContext) => unknown
}

const duration = z.number('it must be a number of seconds, over 0').positive('it must be a number of seconds, over 0')
const optionsSchema = z.strictObject({
  ...scopeOptions,
  poll: callback,
  everySeconds: duration,
  deadlineSeconds: duration,
  onDeadline: callback.optional(),
})

/**
 * Polls until `poll` returns a result. A poll that throws counts as no result. At the deadline, throws an error with
 * the code `deadline`.
 */
export function pollUntil<Value>(name: string, options: PollUntilOptions<Value>): Promise<Value> {
  checkOptions(optionsSchema, options, titleOf('pollUntil', name))
  const { poll, everySeconds, deadlineSeconds, onDeadline, ...scoped } = options

  async function body(_input: null, _context: StepContext, loop: StepHandle): Promise<Value> {
    const deadline = deadlineOf(loop, deadlineSeconds)
    let hasPolledNow = false
    const pollNow = async (_input: null, context: StepContext): Promise<Value | NoResult> => {
      hasPolledNow = true
      return (await poll(context)) ?? null
    }

    // The deadline is recorded as this step's failure, so a replay makes the same decision regardless of the time.
    const wait = (lastFailure: string): Promise<void> =>
      runStep({
        name: 'wait',
        kind: 'sleep',
        input: null,
        durable: true,
        async body(_input, _context, waiting) {
          // The awaited event may have happened while the run was stopped, so each resume polls at least once.
          if (waiting.now() >= deadline && hasPolledNow) {
            const message = `${loop.id} had no verdict by its deadline of ${deadlineSeconds} s.${lastFailure}`
            throw new StepbookError('deadline', message)
          }
          await waiting.suspend({ wakesAt: Math.min(deadlineOf(waiting, everySeconds), deadline) })
        },
      })

    for (;;) {
      const timeoutSeconds = Math.max((deadline - loop.now()) / 1000, Math.min(deadlineSeconds, LAST_POLL_SECONDS))
      let lastFailure = ''
      try {
        const result = await runStep({ name: 'poll', kind: 'step', input: null, timeoutSeconds, body: pollNow })
        if (result !== null && result !== undefined && result !== false) return result
      } catch (error) {
        if (isEnclosingLimit(error, loop.id)) throw error
        lastFailure = ` The last poll failed: ${messageOf(error)}`
      }
      await wait(lastFailure).catch(cleanUp)
    }
  }

  async function cleanUp(error: unknown): Promise<never> {
    if (onDeadline && codeOf(error) === 'deadline') {
      await runStep({ name: 'on-deadline', kind: 'step', input: null, body: (_, context) => onDeadline(context) })
    }
    throw error
  }
  return runStep({ ...scoped, name, kind: 'loop', group: true, durable: true, input: null, body })
}

/** Whether the error is from the `limits` of the loop or an enclosing step, under which no later poll could fit. */
function isEnclosingLimit(error: unknown, loop: string): boolean {
  return isObject(error) && typeof error.limitsOf === 'string' && !error.limitsOf.startsWith(`${loop}/`)
}
