import { inspect } from 'node:util'
import { z } from 'zod'
import { limitsSchema, type Limits, type Reservation, type SandboxSettings } from '../../envelope.js'
import { messageOf, StepbookError } from '../../errors.js'
import { clip } from '../../formats/phrases.js'
import { validate } from '../../formats/validate.js'
import type { Details } from '../state/index.js'
import type { Scope } from './scope.js'

/** What a step's function is told about its place in the run. */
export interface StepContext {
  /** This step's id, with which those of its children begin. */
  readonly id: string
  /** The same for every try of this step in this run, and for no other step: an idempotency key. */
  readonly key: string
  /** Aborted when the step times out, its parent fails, or the run stops. */
  readonly signal: AbortSignal
  /** 1 for the first try. It goes on counting after a resume. */
  readonly attempt: number
  readonly runId: string
  /** The absolute path of the folder that holds the journal. No sandboxed command or file tool can reach it. */
  readonly runFolder: string
  /** The absolute path of the folder that commands and file tools work in. */
  readonly workspace: string
  /** Journals and shows a warning about this step. Give it a code that stays the same, such as `stale_cache`. */
  readonly warn: (code: string, message: string) => void
}

/** How many more tries a failure earns. The delay doubles each time, from `delaySeconds` up to `maxDelaySeconds`. */
export type Retries = number | { count: number; delaySeconds?: number; maxDelaySeconds?: number }

/** Looks up whether a step that was cut off took effect. It gives the step's result if so, and `undefined` if not. */
export type Recover<Input, Output> = (
  input: Input,
  context: StepContext,
) => Output | undefined | Promise<Output | undefined>

/** Options that every step with children takes. */
export interface ScopeOptions {
  /** Caps on this step and all inside it. Passing one throws an error with the code `limit`. */
  limits?: Limits
  /** The workspace for all inside this step, relative to the one around it. */
  workspace?: string
}

/** What `step()` takes after its function. */
export interface StepOptions<Input = unknown, Output = unknown> extends ScopeOptions {
  retries?: Retries
  /** For each try. A try that takes longer is signalled, and fails with the code `timeout`. */
  timeoutSeconds?: number
  /** Never repeat this step on a guess. If it is cut off or fails, `recover` looks it up, or else a person decides. */
  once?: boolean | { recover: Recover<Input, Output> }
  /** Says that all of this step's effects are in its children. */
  group?: boolean
  /** Tightens the sandbox for every sandboxed command, file tool and agent inside this step. */
  sandbox?: SandboxSettings
}

/** A step as the runner is asked for it. The built-in steps use the fields that `step()` does not offer. */
export interface StepSpec<Input, Output> extends StepOptions<Input, Output> {
  name: string
  kind: string
  input: Input
  body(input: Input, context: StepContext, scope: Scope): Output | Promise<Output>
  /** Fields for all of this step's records. */
  details?: Details
  /** Whether its `start` must be on disk before its body runs. `once` and `admit` imply that. */
  durable?: boolean
  /** Runs before each try, and may reserve for it. What the body does not settle is spent in full. */
  admit?(scope: Scope): Reservation | undefined | Promise<Reservation | undefined>
  /** Whether an error earns a retry, and the least time to wait. By default all do. */
  retryAfter?(error: unknown): number | false
  /** Whether its children's inputs cover its own, which may then change for as long as it is unfinished. */
  childrenHoldInput?: boolean
  /** Is told the step's id, whether it runs or is replayed. */
  onPlaced?(id: string): void
  /** Is called just as a success is recorded, and returns more fields for that record. */
  onSuccess?: () => Details
  /** Whether the body deals with an `--answer`. Otherwise an answer is taken as the step's result. */
  readsAnswer?: boolean
}

export const seconds = z.custom<number>(
  (value) => typeof value === 'number' && value >= 0,
  'it must be a number of seconds, 0 or more',
)
export const callback = z.custom((value) => typeof value === 'function', 'it must be a function')
export const positiveCount = z
  .int('it must be a whole number, 1 or more')
  .min(1, 'it must be a whole number, 1 or more')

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
export const modelSchema = z.preprocess(
  (model) => (typeof model === 'string' ? { name: model } : model),
  z.object({ name: z.string('it must be PROVIDER:ID') }, 'it must be PROVIDER:ID, or a model'),
)

/** The fields of `ScopeOptions`, for the schema of any step with children. */
export const scopeOptions = {
  limits: limitsSchema.optional(),
  workspace: z.string('it must be the path of a folder').optional(),
}

/** Throws `bad_option` for an option that is unknown or wrong. A flow's types are not checked when it is run. */
export function checkOptions(schema: z.ZodType, options: unknown, where: string): void {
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
