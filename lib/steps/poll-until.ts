import { z } from 'zod'
import { messageOf, StepbookError } from '../errors.js'
import { runStep } from '../run/call.js'
import { callback, checkOptions, scopeOptions, type ScopeOptions, type StepContext } from '../run/options.js'
import type { Scope } from '../run/scope.js'
import { countdown, waitOut } from './deadline.js'

/** A poll that begins near the deadline, or after it on a resume, still gets this long, or the whole deadline if less. */
const LAST_POLL_SECONDS = 30

type NoVerdict = undefined | null | false

export interface PollUntilOptions<Value> extends ScopeOptions {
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
  checkOptions(optionsSchema, options, `pollUntil ${name}`)
  const { poll, everySeconds, deadlineSeconds, onDeadline, ...scoped } = options

  async function body(_input: null, _context: StepContext, scope: Scope): Promise<Value> {
    const left = countdown(scope, deadlineSeconds)
    let trouble: string
    do {
      const timeoutSeconds = Math.max(left(), Math.min(deadlineSeconds, LAST_POLL_SECONDS))
      try {
        const body = async (_: null, context: StepContext): Promise<Value | NoVerdict> => (await poll(context)) ?? null
        const verdict = await runStep({ name: 'poll', kind: 'step', input: null, timeoutSeconds, body })
        if (verdict !== null && verdict !== undefined && verdict !== false) return verdict
        trouble = ''
      } catch (error) {
        trouble = ` The last poll failed: ${messageOf(error)}`
      }
    } while (await pause(Math.min(everySeconds, left())))

    if (onDeadline)
      await runStep({ name: 'on-deadline', kind: 'step', input: null, body: (_, context) => onDeadline(context) })
    throw new StepbookError('deadline', `${scope.id} had no verdict by its deadline of ${deadlineSeconds} s.${trouble}`)
  }
  return runStep({ ...scoped, name, kind: 'loop', group: true, durable: true, input: null, body })
}

/** Gives whether to poll again. That is a step's result, so a replay decides as the first run did, whatever the time. */
function pause(seconds: number): Promise<boolean> {
  return runStep({
    name: 'wait',
    kind: 'sleep',
    input: null,
    durable: true,
    async body(_input, _context, scope) {
      await waitOut(scope, seconds)
      // What was awaited may have happened while the run was stopped, so a wait that was cut off earns a last poll.
      return seconds > 0 || scope.past !== undefined
    },
  })
}
