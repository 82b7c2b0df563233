import { inspect } from 'node:util'
import { z } from 'zod'
import { limitsSchema, type Amount, type Limits, type SandboxSettings } from '../../envelope.js'
import { messageOf, StepbookError } from '../../errors.js'
import { clip } from '../../formats/phrases.js'
import { validate } from '../../formats/validate.js'
import { isAiSdkModel } from '../../providers/index.js'

/** What a step's function is told about its place in the run. */
export interface StepContext {
  /** This step's id, with which those of its children begin. */
  readonly id: string
  /** The same for every attempt of this step in this run, and for no other step: an idempotency key. */
  readonly key: string
  /** Aborted when the step times out, its parent fails, or the run stops. */
  readonly signal: AbortSignal
  /** 1 for the first attempt. It keeps counting after a resume. */
  readonly attempt: number
  readonly runId: string
  /** The absolute path of the folder that holds the journal. No sandboxed command or file tool can reach it. */
  readonly runFolder: string
  /** The absolute path of the folder that commands and file tools work in. */
  readonly workspace: string
  /** Journals and shows a warning about this step. Use a code that stays the same, such as `stale_cache`. */
  readonly warn: (code: string, message: string) => void
  /** Says in one line what came of this step. Its record holds the line, and progress, `logs` and `show` print it. */
  readonly summarize: (line: string) => void
  /**
   * Counts spend against the envelope, as in `{ usd: 0.05 }`. Charges add up, and replace what the step reserved. It
   * resolves once the charge is on disk.
   */
  readonly charge: (amount: Amount) => Promise<void>
}

/** How many times to retry. The delay doubles each time, from `delaySeconds` up to `maxDelaySeconds`. */
export type Retries = number | { count: number; delaySeconds?: number; maxDelaySeconds?: number }

/** Looks up whether a step that was cut off took effect. It returns the step's result if so, and `undefined` if not. */
export type Recover<Input, Output> = (
  input: Input,
  context: StepContext,
) => Output | undefined | Promise<Output | undefined>

/** Options that every step with children takes. */
export interface ScopeOptions {
  /** Caps on this step and all inside it. Exceeding one throws an error with the code `limit`. */
  limits?: Limits
  /** The workspace for all inside this step, relative to the one around it. */
  workspace?: string
}

/** What `step()` takes after its function. */
export interface StepOptions<Input = unknown, Output = unknown> extends ScopeOptions {
  retries?: Retries
  /** For each attempt. One that takes longer is signalled, and fails with the code `timeout`. */
  timeoutSeconds?: number
  /** Never repeat this step automatically. If it is cut off or fails, `recover` looks it up, or else a person decides. */
  once?: boolean | { recover: Recover<Input, Output> }
  /** The most that one attempt may spend. It must fit the envelope first, and is spent in full unless `charge` is called. */
  reserve?: Amount
  /** Says that all of this step's effects are in its children. */
  group?: boolean
  /** Tightens the sandbox for every sandboxed command, file tool and agent inside this step. */
  sandbox?: SandboxSettings
  /** Variables for every command inside this step, an agent's too. They are not journaled. */
  env?: Record<string, string>
}

export const seconds = z.custom<number>(
  (value) => typeof value === 'number' && value >= 0,
  'it must be a number of seconds, 0 or more',
)
export const callback = z.custom((value) => typeof value === 'function', 'it must be a function')
export const positiveCount = z
  .int('it must be a whole number, 1 or more')
  .min(1, 'it must be a whole number, 1 or more')

export const commandWord = z
  .string('it must be text')
  .refine((text) => !text.includes('\0'), 'it must hold no NUL character')
export const envSchema = z.record(
  z.string().regex(/^[A-Za-z_]\w*$/),
  commandWord.optional(),
  'it must map names of letters, digits and _ to text',
)

const retryCount = z.int().min(0)

export const retriesSchema = z.union(
  [
    retryCount,
    z.strictObject({ count: retryCount, delaySeconds: seconds.optional(), maxDelaySeconds: seconds.optional() }),
  ],
  'it must be a count, or { count, delaySeconds, maxDelaySeconds }',
)

export const onceSchema = z.union(
  [z.boolean(), z.strictObject({ recover: callback })],
  'it must be true, or { recover }',
)

/** Looks only at the name, so that no message can quote a key. */
const oneModel = z.preprocess(
  (model) => (typeof model === 'string' || isAiSdkModel(model) ? { name: '' } : model),
  z.object({ name: z.string('it must be PROVIDER:ID') }, 'it must be PROVIDER:ID, a model, or a list of them'),
)

/** A list is checked as its first invalid model, so that the message is the same. */
export const modelSchema = z.preprocess(
  (given) =>
    (Array.isArray(given)
      ? (given.find((each, at) => !oneModel.safeParse(each).success || at === given.length - 1) ?? null)
      : given) as unknown,
  oneModel,
)

/** The fields of `ScopeOptions`, for the schema of any step with children. */
export const scopeOptions = {
  limits: limitsSchema.optional(),
  workspace: z.string('it must be the path of a folder').optional(),
}

/** Throws `bad_option` for an option that is unknown or wrong. A flow's types are not checked when it is run. */
export function checkOptions(schema: z.ZodType, options: unknown, where: string): void {
  if (options === undefined) throw new StepbookError('bad_option', `${where} has no options. Pass them as an object.`)
  try {
    validate(schema, options, { code: 'bad_option', placeOf: () => where })
  } catch (error) {
    throw new StepbookError('bad_option', messageOf(error))
  }
}

/** What errors call a step, such as `agent fix`. Throws `bad_option` if its name was left out. */
export function titleOf(verb: string, name: unknown): string {
  if (typeof name === 'string') return `${verb} ${name}`
  const given = clip(inspect(name, { depth: 0, breakLength: Infinity }), 60)
  throw new StepbookError('bad_option', `${verb} takes a name first, as in ${verb}('NAME', …), and was given ${given}.`)
}
