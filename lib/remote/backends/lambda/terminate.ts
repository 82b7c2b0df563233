import { messageOf, StepbookError } from '../../../errors.js'
import type { RemoteOptions } from '../../options.js'
import type { Lambda } from './api.js'
import { MINUTE_MS, money } from './cost.js'
import { LambdaError } from './error.js'

const GIVE_UP_MS = 10 * MINUTE_MS
const POLL_SECONDS = 5

/** An instance, as far as a person needs to know it to stop its bill. */
interface Billed {
  instance: string
  usdPerHour?: number
}

/**
 * Terminates an instance, and returns only once the API says that it is over. Returns whether the API knew of it at
 * all: to the key of another account, every instance looks gone.
 */
export async function terminateInstance(
  lambda: Lambda,
  billed: Billed,
  { signal, onNote }: RemoteOptions = {},
): Promise<boolean> {
  const giveUpAt = Date.now() + GIVE_UP_MS
  let isKnown = false
  let lastProblem = ''
  for (;;) {
    const isLast = Date.now() >= giveUpAt
    // A failed poll must not delay the request to terminate.
    const status = await statusOf(lambda, billed.instance, signal)
    if (status === 'terminated' || (status === 'absent' && isKnown)) return true
    isKnown ||= status !== 'absent' && status !== 'unknown'
    try {
      if (status === 'terminating' || (await lambda.terminate(billed.instance, signal))) isKnown = true
      else if (status === 'absent') return false
      lastProblem = `Its status is ${status}.`
    } catch (error) {
      const isPermanent = !(error instanceof LambdaError) || error.apiCode === 'global/invalid-api-key'
      if (isPermanent) throw stillBilling(billed, signal?.aborted ? 'The wait was cut short.' : messageOf(error))
      if (error.message !== lastProblem) onNote?.(`${error.message} Trying again.`)
      lastProblem = error.message
    }
    if (isLast) throw stillBilling(billed, lastProblem)
    await lambda.pause(POLL_SECONDS, signal).catch(() => undefined)
  }
}

/** An instance's status, or `absent` if the API knows of none, or `unknown` if it does not say. */
export function statusOf(lambda: Lambda, instance: string, signal?: AbortSignal): Promise<string> {
  return lambda.instance(instance, signal).then(
    (found) => found?.status ?? 'absent',
    () => 'unknown',
  )
}

export function stillBilling({ instance, usdPerHour }: Billed, why: string): StepbookError {
  const price = usdPerHour === undefined ? '' : ` at ${money(usdPerHour)} an hour`
  return new StepbookError(
    'still_billing',
    `instance ${instance} may still be billing${price}: its termination is not confirmed. ${why} Run ` +
      `"stepbook remote terminate ${instance}", or end it in the Lambda Cloud console.`,
  )
}
