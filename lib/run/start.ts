import { randomBytes } from 'node:crypto'
import path from 'node:path'
import { loadEnvelope, type Envelope } from '../envelope.js'
import { messageOf, Refusal } from '../errors.js'
import { listOf } from '../formats/phrases.js'
import { recover } from '../journal.js'
import type { ModelChoice, Models } from '../providers/resolve.js'
import type { Director } from './director.js'
import { drive, type Outside, type RunResult } from './drive.js'
import { encode, type Encoded } from './encode.js'
import { loadFlow, nameOf, parseInput, type Flow, type LoadedFlow } from './flow.js'
import {
  assertFreeId,
  createRunFolder,
  DEFAULT_DIR,
  journalOf,
  linkLatest,
  newRunId,
  runExists,
  runFolder,
} from './folder.js'
import { History } from './history.js'
import { Lock } from './lock.js'
import { prepareModels } from './models.js'
import { FORMAT_VERSION, type Entry, type RunEntry, type Settings, type WarnEntry } from './records.js'
import { Run, type Listeners, type Prompter } from './run.js'
import { defaultFlow, defaultModel, existingWorkspace, modelSettings } from './settings.js'
import type { Snapshots } from './snapshots.js'
import { ValueStore } from './values.js'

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

export interface RunOptions<Input = unknown> extends CommonOptions {
  /** An envelope, or the path of its file. */
  envelope: Envelope | string
  input?: Input
  id?: string
  /** Records the git workspace whenever a step has changed it, so that a fork can rewind the files. */
  snapshots?: boolean
}

/** What the command line and the testkit bring to a run, and a program does not. */
export interface Terminal extends Omit<Outside, 'signal'> {
  baseUrl?: string
  prompter?: Prompter
  director?: Director
  /** Called once the run is about to go, before it has written anything. */
  onOpen?: (run: Run) => void
  /** Gives the input once the flow's schema is known. */
  inputFor?: (flow: LoadedFlow) => unknown
}

/**
 * Runs a flow under an envelope, and resolves with how it ended, whether well or not. It throws a `StepbookError` only
 * if the run is refused or its journal cannot be written.
 */
export function runFlow<Input, Output>(
  flow: Flow<Input, Output>,
  options: RunOptions<Partial<NoInfer<Input>> | NoInfer<Input>>,
): Promise<RunResult<Output>> {
  return startRun(flow, options ?? {}) as Promise<RunResult<Output>>
}

/** A new run that has passed every check, and of which nothing is written yet. */
export interface Plan {
  id: string
  settings: Settings
  models: Models
  code: LoadedFlow
  input?: Encoded
  warnings: WarnEntry[]
  sweep?: string
}

export async function planRun(
  flow: Flow | undefined,
  options: Partial<RunOptions>,
  terminal: Terminal = {},
): Promise<Plan> {
  const plan = await planFlow(flow, options, terminal)
  const given = terminal.inputFor ? terminal.inputFor(plan.code) : options.input
  return { ...plan, ...(await planInput(plan.code, given)) }
}

/** The part of a plan that holds for any input. */
export async function planFlow(
  flow: Flow | undefined,
  options: Partial<RunOptions>,
  terminal: Terminal = {},
): Promise<Omit<Plan, 'input' | 'warnings'>> {
  const loaded = await loadEnvelope(options.envelope)
  const { id = newRunId() } = options
  const settings: Settings = {
    flow: nameOf((flow ??= defaultFlow(loaded))),
    workspace: existingWorkspace(options.workspace ?? '.'),
    dir: path.resolve(options.dir ?? DEFAULT_DIR),
    ...modelSettings(options.model ?? defaultModel(loaded), terminal.baseUrl),
    snapshots: options.snapshots || undefined,
    ...loaded,
  }
  assertFreeId(settings.dir, id)
  const models = await prepareModels(settings, options.model, [], terminal.director)
  return { id, settings, models, code: await loadFlow(flow) }
}

export async function planInput(code: LoadedFlow, given: unknown): Promise<Pick<Plan, 'input' | 'warnings'>> {
  const { input, dropped } = await parseInput(code, given)
  const message = `The flow's input schema drops ${listOf(dropped)}.`
  const warnings: WarnEntry[] = dropped.length > 0 ? [{ type: 'warn', code: 'input_dropped', message }] : []
  return { input: input === undefined ? undefined : encodeInput(input), warnings }
}

/** The first record of a run. This stores its input, if that is large. */
export function headerOf({ id, input, settings, sweep }: Plan, values: ValueStore): RunEntry {
  const nonce = randomBytes(8).toString('hex')
  return { type: 'run', v: FORMAT_VERSION, id, input: input && values.save(input), ...settings, nonce, sweep }
}

export async function startRun(
  flow: Flow | undefined,
  options: Partial<RunOptions>,
  terminal: Terminal = {},
): Promise<RunResult> {
  const plan = await planRun(flow, options, terminal)
  const { id, settings, models, code, input } = plan
  const snapshots = await snapshotsOf(settings, id)

  const folder = createRunFolder(settings.dir, id)
  const lock = await Lock.acquire(folder)
  try {
    const recovered = recover(journalOf(folder), lock.token)
    if (recovered.records.length > 0) throw runExists(settings.dir, id)

    const values = new ValueStore(folder)
    const header = { ...headerOf(plan, values), snapshot: await snapshots?.take() }
    const opening: Entry[] = [header, ...plan.warnings]
    const parts = { header, settings, earlier: [], folder, lock, recovered, values, models, opening, snapshots }
    const run = new Run({
      ...parts,
      history: new History([]),
      listeners: options,
      prompter: terminal.prompter,
      director: terminal.director,
    })
    markLatest(run)
    terminal.onOpen?.(run)
    return await drive(run, () => code.main(input && values.read(input)), { ...terminal, signal: options.signal })
  } finally {
    lock.release()
  }
}

export function markLatest(run: Run): void {
  try {
    linkLatest(run.settings.dir, run.id)
  } catch (error) {
    run.warn('no_latest_link', `The "latest" link was not updated: ${messageOf(error)}`)
  }
}

export async function snapshotsOf({ snapshots, workspace, dir }: Settings, id: string): Promise<Snapshots | undefined> {
  return snapshots ? (await import('./snapshots.js')).Snapshots.open(workspace, id, runFolder(dir, id)) : undefined
}

function encodeInput(input: unknown): Encoded {
  try {
    return encode(input, "the flow's input")
  } catch (error) {
    throw new Refusal('bad_input', messageOf(error))
  }
}
