import { z } from 'zod'
import { amountSchema, sandboxSchema } from '../../envelope.js'
import { StepbookError } from '../../errors.js'
import {
  checkOptions,
  envSchema,
  onceSchema,
  retriesSchema,
  scopeOptions,
  seconds,
  titleOf,
  type StepContext,
  type StepOptions,
} from './options.js'
import { runStep } from './run-step.js'

const optionsSchema = z
  .strictObject({
    ...scopeOptions,
    retries: retriesSchema,
    timeoutSeconds: seconds,
    once: onceSchema,
    reserve: amountSchema,
    group: z.boolean(),
    sandbox: sandboxSchema,
    env: envSchema,
  })
  .partial()

type Body<Input, Output> = (input: Input, context: StepContext) => Output | Promise<Output>

/**
 * Runs `fn` and journals its input and its result. No code sees the result before it is on disk, and a resume returns it
 * without running `fn` again.
 *
 * The input and the result are copies that went through the journal. They may hold plain data, Date, BigInt, bytes,
 * Map and Set. **Class instances do not survive**: they are refused, and an error keeps its name, message, code, cause
 * and stack, but not a class of your own.
 */
export function step<Input, Output>(
  name: string,
  input: Input,
  fn: Body<Input, Output>,
  options?: StepOptions<Input, NoInfer<Output>>,
): Promise<Output>
/** A step with no input. Its result is a copy that went through the journal: **class instances do not survive**. */
export function step<Output>(
  name: string,
  fn: Body<null, Output>,
  options?: StepOptions<null, NoInfer<Output>>,
): Promise<Output>
export function step(name: string, ...rest: unknown[]): Promise<unknown> {
  const title = titleOf('step', name)
  const [input, fn, options] = isBody(rest[0]) && !isBody(rest[1]) ? [null, ...rest] : rest
  if (!isBody(fn)) {
    throw new StepbookError('bad_option', `${title} has no function. Call step(name, input, fn) or step(name, fn).`)
  }
  assertOptions(options, title)
  const reserve = options?.reserve && { ...options.reserve }
  return runStep({
    ...options,
    name,
    kind: 'step',
    input,
    admit: reserve && (({ id, inherited, signal }) => inherited.budget.reserveWhenFree(reserve, id, signal)),
    body: (value, context) => fn(value, context),
  })
}

function isBody(value: unknown): value is Body<unknown, unknown> {
  return typeof value === 'function'
}

function assertOptions(options: unknown, title: string): asserts options is StepOptions | undefined {
  if (options !== undefined) checkOptions(optionsSchema, options, title)
}
