import { z } from 'zod'
import { StepbookError } from '../errors.js'
import { isObject } from '../formats/json.js'
import { clip } from '../formats/phrases.js'
import { toPlainJson } from '../formats/plain-json.js'
import {
  callback,
  checkOptions,
  positiveCount,
  runStep,
  scopeOptions,
  titleOf,
  type ScopeOptions,
} from '../run/index.js'

interface CheckResult<Feedback> {
  pass: boolean
  feedback?: Feedback
}

interface RetryUntilOptions<Value, Feedback> extends ScopeOptions {
  attempts: number
  /** Receives the last check's feedback, if any. It runs again on a resume, so put its side effects in steps. */
  action: (feedback: NoInfer<Feedback> | undefined, attempt: number) => Value | Promise<Value>
  check: (value: Value, attempt: number) => CheckResult<Feedback> | Promise<CheckResult<Feedback>>
}

const optionsSchema = z.strictObject({ ...scopeOptions, attempts: positiveCount, action: callback, check: callback })

/**
 * Runs `action` and `check` until a check passes, and returns that action's value. Running out of attempts throws an
 * error with the code `attempts_exhausted`, which carries the last `value` and `feedback`.
 */
export function retryUntil<Value, Feedback = string>(
  name: string,
  options: RetryUntilOptions<Value, Feedback>,
): Promise<Value> {
  checkOptions(optionsSchema, options, titleOf('retryUntil', name))
  const { attempts, action, check, ...scoped } = options

  async function body(): Promise<Value> {
    let feedback: Feedback | undefined
    for (let attempt = 1; ; attempt++) {
      const value = await action(feedback, attempt)
      const result = await check(value, attempt)
      if (!isObject(result) || typeof result.pass !== 'boolean') {
        throw new StepbookError('bad_option', `retryUntil ${name}: check must give { pass: true or false, feedback }.`)
      }
      if (result.pass) return value
      feedback = result.feedback
      if (attempt === attempts) throw Object.assign(exhausted(name, attempts, feedback), { value, feedback, attempts })
    }
  }
  return runStep({ ...scoped, name, kind: 'loop', group: true, input: null, body })
}

function exhausted(name: string, attempts: number, feedback: unknown): StepbookError {
  const last = clip(typeof feedback === 'string' ? feedback : toPlainJson(feedback), 500)
  const message = `${name} did not pass its check in ${attempts} attempts. To go on, raise attempts and resume.`
  return new StepbookError('attempts_exhausted', feedback === undefined ? message : `${message} Last feedback: ${last}`)
}
