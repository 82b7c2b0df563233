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
import type { OnChanged } from '../state/index.js'
import type { StoreOptions } from '../store/index.js'

/** Options that starting and resuming share. */
export interface CommonOptions extends Listeners, StoreOptions {
  /** The model of agents that name none, or a list that falls back in order. Default: the envelope's. */
  model?: ModelChoices
  /** Where commands and file tools work. Default: the current folder. */
  workspace?: string
  /** Aborting this ends the run as `interrupted`. */
  signal?: AbortSignal
  /** Ends the run as `waiting` when nothing is left but to wait for a time or a message. A worker continues it. */
  park?: boolean
  /** `keep` lets finished steps stand though their inputs have changed. Given at the start, it holds for every resume. */
  onChanged?: OnChanged
  /** Sends spans to the collector at `OTEL_EXPORTER_OTLP_ENDPOINT` as the run goes. */
  otlp?: boolean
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
  /** Labels to find the run by, with `listRuns` or `ls`. */
  tags?: Record<string, string>
}

/** What the command and the testkit add to a run, and a user's program cannot. */
export interface HostOptions {
  /** Aborting this fails the run with the signal's reason: an error that surfaced outside the flow's own promise. */
  crash?: AbortSignal
  /** Aborting this lets the steps in flight finish, and ends the run as `waiting` and due. */
  handBack?: AbortSignal
  /** Ends a new run as `waiting` and due before its flow is called. */
  enqueues?: boolean
  /** The last chance to journal a warning. */
  beforeEnd?: () => void
  /**
   * Takes over the wait for the run's last spans, so that its result comes first. The promise resolves with a warning if
   * some were lost.
   */
  onLastSpans?: (sent: Promise<string | undefined>) => void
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

const flag = z.boolean('it must be true or false')
const folderPath = z.string('it must be the path of a folder')
export const commonSchema = z.strictObject(
  {
    id: z.string('it must be text'),
    // `loadEnvelope` checks this one.
    envelope: z.unknown(),
    input: z.unknown(),
    snapshots: flag,
    park: flag,
    otlp: flag,
    onChanged: z.enum(['refuse', 'keep'], 'it must be "refuse" or "keep"'),
    tags: z.record(z.string(), z.string('it must be text'), 'it must be an object with text for each key'),
    dir: folderPath,
    // `storeFor` checks this one, without repeating it.
    store: z.unknown(),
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
