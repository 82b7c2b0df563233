import { z } from 'zod'
import type { Envelope } from '../../envelope.js'
import { messageOf } from '../../errors.js'
import { validate } from '../../formats/validate.js'
import { Snapshots } from '../../git/index.js'
import type { ModelChoice } from '../../providers/index.js'
import { callback, modelSchema, Run, type Listeners, type Prompter, type TestHooks } from '../engine/index.js'
import type { Flow, LoadedFlow } from '../loader/index.js'
import { History, type Entry, type Settings } from '../state/index.js'
import { createRunFolder, linkLatest, Lock, recoverRun, runExists, runFolder, ValueStore } from '../store/index.js'
import { drive, type Outside, type RunResult } from './drive.js'
import { headerOf, planRun } from './plan.js'

/** Options that starting and resuming share. */
export interface CommonOptions extends Listeners {
  /** The folder that holds `runs`. Default: `.stepbook` in the current folder. */
  dir?: string
  /** The model of agents that name none. Default: the envelope's. */
  model?: ModelChoice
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

/** What the command line and the testkit bring to a run, and a program does not. */
export interface HostOptions extends Omit<Outside, 'signal'> {
  baseUrl?: string
  /** Refuses an `override` that would change nothing. A program may pass the same options to every resume. */
  insistsOnOverride?: boolean
  prompter?: Prompter
  testHooks?: TestHooks
  /** Called once the run is about to go, before it has written anything. */
  onOpen?: (run: Run) => void
  /** Gives the input once the flow's schema is known. */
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

/** Makes a check that refuses any option but the common ones and these, since a misspelt one would be passed over. */
export function optionsCheck(caller: string, own: z.core.$ZodShape = {}): (options: unknown) => void {
  const schema = commonSchema.extend(own).partial()
  return (options) => void validate(schema, options, { code: 'bad_option', placeOf: () => caller })
}

const checkRunOptions = optionsCheck('runFlow')

/**
 * Runs a flow under an envelope, and resolves with how it ended, whether well or not. It throws a `StepbookError` only
 * if the run is refused or its journal cannot be written.
 */
export async function runFlow<Input, Output>(
  flow: Flow<Input, Output>,
  options: RunOptions<Partial<NoInfer<Input>> | NoInfer<Input>>,
): Promise<RunResult<Output>> {
  checkRunOptions(options)
  return (await startRun(flow, options)) as RunResult<Output>
}

/** `runFlow` for the command line and the testkit. With no flow, it runs the envelope's. */
export async function startRun(
  flow: Flow | undefined,
  options: Partial<RunOptions>,
  host: HostOptions = {},
): Promise<RunResult> {
  const plan = await planRun(flow, options, host)
  const { id, settings, models, code, input } = plan
  const snapshots = await snapshotsOf(settings, id)

  const folder = createRunFolder(settings.dir, id)
  const lock = await Lock.acquire(folder)
  try {
    const recovered = await recoverRun(folder, lock)
    if (recovered.end.records > 0) throw runExists(settings.dir, id)

    const values = new ValueStore(folder)
    const header = { ...headerOf(plan, values), snapshot: await snapshots?.take() }
    const opening: Entry[] = [header, ...plan.warnings]
    const parts = { header, settings, earlier: [], folder, lock, recovered, values, models, opening, snapshots }
    const run = new Run({
      ...parts,
      history: new History([]),
      listeners: options,
      prompter: host.prompter,
      director: host.testHooks,
    })
    markLatest(run)
    host.onOpen?.(run)
    return await drive(run, () => code.main(input && values.read(input)), { ...host, signal: options.signal })
  } finally {
    lock.release()
  }
}

/** Points the `latest` link at this run, or warns that it could not. */
export function markLatest(run: Run): void {
  try {
    linkLatest(run.settings.dir, run.id)
  } catch (error) {
    run.warn('no_latest_link', `The "latest" link was not updated: ${messageOf(error)}`)
  }
}

/** Loads the code for git only if the run takes snapshots. */
export async function snapshotsOf({ snapshots, workspace, dir }: Settings, id: string): Promise<Snapshots | undefined> {
  return snapshots ? Snapshots.open(workspace, id, runFolder(dir, id)) : undefined
}
