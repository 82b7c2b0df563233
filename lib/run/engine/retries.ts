import pRetry from 'p-retry'
import { StepbookError } from '../../errors.js'
import { sha256 } from '../../formats/digest.js'
import type { Attempts } from './attempts.js'
import type { Retries } from './options.js'
import type { Step } from './step-records.js'
import { suspend } from './suspend.js'

/** Errors that another attempt cannot fix. */
const FINAL_CODES = new Set(['limit', 'unknown_price', 'unstorable', 'bad_option', 'too_deep'])

/** A run is not parked for a backoff that is no longer than this. */
const BRIEF_SECONDS = 5

export function retryCount(retries: Retries = 0): number {
  return typeof retries === 'number' ? retries : retries.count
}

/** Returns the first success, or throws the last failure. Retries that earlier processes used are not granted again. */
export async function runWithRetries<Input, Output>(
  step: Step<Input, Output>,
  attempts: Attempts<Input, Output>,
): Promise<Output> {
  const { run, scope, spec } = step
  if (scope.past?.backoff) {
    // An earlier process began this wait, which may be one that a server asked for.
    const { seconds, since } = scope.past.backoff
    const wakesAt = Math.min(since, run.clock.now()) + seconds * 1000
    if (wakesAt > run.clock.now()) await suspend(run, scope, { wakesAt, isBrief: seconds <= BRIEF_SECONDS })
  }
  let used = scope.past?.retriesUsed ?? 0
  const retries = retryCount(spec.retries) - used
  if (retries <= 0) return runWithFallbacks(step, attempts)

  // p-retry would give up on a TypeError, and replace what is not an Error.
  const wrap = (cause: unknown): never => {
    throw new Error('failed', { cause })
  }
  const shouldRetry = ({ error }: { error: Error }): Promise<boolean> => backOff(step, attempts, error.cause, ++used)
  return pRetry(() => runWithFallbacks(step, attempts).catch(wrap), { retries, minTimeout: 0, shouldRetry }).catch(
    (error: unknown) => {
      throw error instanceof Error && 'cause' in error ? error.cause : error
    },
  )
}

/** Makes one attempt, and another at once for as long as the step has something else to try. */
async function runWithFallbacks<Input, Output>(
  { scope, spec }: Step<Input, Output>,
  attempts: Attempts<Input, Output>,
): Promise<Output> {
  for (;;) {
    try {
      return await attempts.run()
    } catch (error) {
      if (scope.cancelled || !spec.fallBack?.(error)) throw error
      attempts.prepareRetry(error, 0)
    }
  }
}

/** Records a failed attempt and waits until the next is due. Returns false if there is to be none. */
async function backOff<Input, Output>(
  { run, scope, spec }: Step<Input, Output>,
  attempts: Attempts<Input, Output>,
  error: unknown,
  retry: number,
): Promise<boolean> {
  const isFinal = error instanceof StepbookError && FINAL_CODES.has(error.code)
  const atLeast = isFinal ? false : (spec.retryAfter?.(error) ?? 0)
  if (atLeast === false || scope.cancelled) return false

  await attempts.windDown()
  if (!scope.inherited.inCleanUp) await run.replay.drained()
  if (scope.cancelled) return false
  const seconds = backoffSeconds(spec.retries, run.keyOf(scope.id), retry, atLeast)
  attempts.prepareRetry(error, seconds)
  await run.recorder.durable()
  await suspend(run, scope, { wakesAt: run.clock.now() + seconds * 1000, isBrief: seconds <= BRIEF_SECONDS })
  return true
}

/**
 * How long to wait before retry number `retry`: a doubling delay, less up to half of it. That jitter is seeded from
 * the step's key, so steps that fail together spread out and a run can be repeated. `atLeast` is what a server asked for.
 */
export function backoffSeconds(retries: Retries | undefined, key: string, retry: number, atLeast: number): number {
  const { delaySeconds = 0.5, maxDelaySeconds } = typeof retries === 'object' ? retries : {}
  const jitter = parseInt(sha256(`${key}/${retry}`).slice(0, 8), 16) / 2 ** 32
  const doubled = Math.min(delaySeconds * 2 ** Math.min(retry - 1, 60), maxDelaySeconds ?? 60) * (1 - jitter / 2)
  return Math.round(Math.min(Math.max(doubled, atLeast), maxDelaySeconds ?? 600) * 1000) / 1000
}
