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

/** A poll that begins near the deadline, or after it on a resume, still gets this long, or the whole deadline if less. */
const LAST_POLL_SECONDS = 30

type NoVerdict = undefined | null | false

interface PollUntilOptions<Value> extends ScopeOptions {
  /** Gives the verdict, or `undefined`, `null` or `false` for none yet. Each call is a step. */
  poll: (context: StepContext) => Value | NoVerdict | Promise<Value | NoVerdict>
  everySeconds: number
  /** Counted by the wall clock from when the loop first started, also while the run is stopped. */
  deadlineSeconds: number
  /** Clean-up, run as a step before the loop gives up. */
  onDeadline?: (context: StepContext) => unknown
}

const span = z.number('it must be a number of seconds, over 0').positive('it must be a number of seconds, over 0')
const optionsSchema = z.strictObject({
  ...scopeOptions,
  poll: callback,
  everySeconds: span,
  deadlineSeconds: span,
  onDeadline: callback.optional(),
})

/** Polls until there is a verdict. A poll that throws is only a poll without one. The deadline throws the code `deadline`. */
export function pollUntil<Value>(name: string, options: PollUntilOptions<Value>): Promise<Value> {
  checkOptions(optionsSchema, options, titleOf('pollUntil', name))
  const { poll, everySeconds, deadlineSeconds, onDeadline, ...scoped } = options

  async function body(_input: null, _context: StepContext, loop: StepHandle): Promise<Value> {
    const deadline = deadlineOf(loop, deadlineSeconds)
    let hasPolledNow = false
    const pollNow = async (_input: null, context: StepContext): Promise<Value | NoVerdict> => {
      hasPolledNow = true
      return (await poll(context)) ?? null
    }

    // Giving up is this step's failure, so a replay decides as the first run did, whatever the time is then.
    const wait = (trouble: string): Promise<void> =>
      runStep({
        name: 'wait',
        kind: 'sleep',
        input: null,
        durable: true,
        async body(_input, _context, waiting) {
          // What is awaited may have happened while the run was stopped, so each resume polls at least once.
          if (waiting.now() >= deadline && hasPolledNow) {
            const message = `${loop.id} had no verdict by its deadline of ${deadlineSeconds} s.${trouble}`
            throw new StepbookError('deadline', message)
          }
          await waiting.suspend({ wakesAt: Math.min(deadlineOf(waiting, everySeconds), deadline) })
        },
      })

    for (;;) {
      const timeoutSeconds = Math.max((deadline - loop.now()) / 1000, Math.min(deadlineSeconds, LAST_POLL_SECONDS))
      let trouble = ''
      try {
        const verdict = await runStep({ name: 'poll', kind: 'step', input: null, timeoutSeconds, body: pollNow })
        if (verdict !== null && verdict !== undefined && verdict !== false) return verdict
      } catch (error) {
        if (isLimitAround(error, loop.id)) throw error
        trouble = ` The last poll failed: ${messageOf(error)}`
      }
      await wait(trouble).catch(cleanUp)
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

/** No later poll could fit under limits that are the loop's own, or those of a step around it. */
function isLimitAround(error: unknown, loop: string): boolean {
  return isObject(error) && typeof error.limitsOf === 'string' && !error.limitsOf.startsWith(`${loop}/`)
}
