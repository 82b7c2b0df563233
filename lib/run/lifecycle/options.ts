import { z } from 'zod'
import type { Envelope } from '../../envelope.js'
import { validate } from '../../formats/validate.js'
import type { ModelChoices } from '../../providers/index.js'
import {
  callback,
  modelSchema,
  type Listeners,
  type Prompter,
  type RunHandle,
  type TestHooks,
} from '../engine/index.js'
import type { Flow, LoadedFlow } from '../loader/index.js'

/** Options that starting and resuming share. */
export interface CommonOptions extends Listeners {
  /** The folder that holds `runs`. Default: `.stepbook` in the current folder. */
  dir?: string
  /** The model of agents that name none, or a list that falls back in order. Default: the envelope's. */
  model?: ModelChoices
  /** Where commands and file tools work. Default: the current folder. */
  workspace?: string
  /** Aborting this ends the run as `interrupted`. */
  signal?: AbortSignal
}

/** What `runFlow` takes. */
export interface RunOptions<Input = unknown> extends CommonOptions {
  /** An envelope, or the path of its file. */
  envelope: Envelope | string
  input?: Input
  /** An id that a run already has is refused. Default: the time and a random suffix. */
  id?: string
  /** Records the git workspace whenever a step has changed it, so that a fork can rewind the files. */
  snapshots?: boolean
}

/** What the command and the testkit add to a run, and a user's program cannot. */
export interface HostOptions {
  /** Aborting this fails the run with the signal's reason: an error that surfaced outside the flow's own promise. */
  crash?: AbortSignal
  /** The last chance to journal a warning. */
  beforeEnd?: () => void
  baseUrl?: string
  /** Refuses an `override` that would change nothing. A program may pass the same options to every resume. */
  insistsOnOverride?: boolean
  /** Flows that have no file, by the name that the journal has for them. */
  flows?: ReadonlyMap<string, Flow>
  prompter?: Prompter
  testHooks?: TestHooks
  /** Called just before the flow, when nothing has been written yet. */
  onOpen?: (run: RunHandle) => void
  /** Returns the input once the flow's schema is known. */
  inputFor?: (flow: LoadedFlow) => unknown
}

const folderPath = z.string('it must be the path of a folder')
const commonSchema = z.strictObject(
  {
    id: z.string('it must be text'),
    // `loadEnvelope` checks this one.
    envelope: z.unknown(),
    input: z.unknown(),
    snapshots: z.boolean('it must be true or false'),
    dir: folderPath,
    model: modelSchema,
    workspace: folderPath,
    signal: z.instanceof(AbortSignal, { error: 'it must be an AbortSignal' }),
    onRecord: callback,
    onDelta: callback,
  },
  'it must be an object of options',
)

/** Makes a check that refuses any option but the common ones and these, since a misspelt one would be ignored. */
export function optionsCheck(caller: string, own: z.core.$ZodShape = {}): (options: unknown) => void {
  const schema = commonSchema.extend(own).partial()
  return (options) => void validate(schema, options, { code: 'bad_option', placeOf: () => caller })
}
