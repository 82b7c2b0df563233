import { randomBytes } from 'node:crypto'
import path from 'node:path'
import { loadEnvelope } from '../envelope.js'
import { messageOf, Refusal } from '../errors.js'
import { listOf } from '../formats/phrases.js'
import type { Models } from '../providers/resolve.js'
import { encode, type Encoded } from './encode.js'
import { loadFlow, nameOf, parseInput, type Flow, type LoadedFlow } from './flow.js'
import { assertFreeId, DEFAULT_DIR, newRunId } from './folder.js'
import { prepareModels } from './models.js'
import { FORMAT_VERSION, type RunEntry, type Settings, type WarnEntry } from './records.js'
import { defaultFlow, defaultModel, existingWorkspace, modelSettings } from './settings.js'
import type { RunOptions, Terminal } from './start.js'
import type { ValueStore } from './values.js'

/** A new run that has passed every check, and of which nothing is written yet. */
export interface Plan {
  id: string
  settings: Settings
  models: Models
  code: LoadedFlow
  input?: Encoded
  warnings: WarnEntry[]
  sweep?: string
  /** For a run of a sweep: which version of the flow it begins with. */
  flowDigest?: string
}

/** Makes every check that can refuse a new run, and loads its flow. */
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
  return { id, settings, models, code: await loadFlow(flow, terminal.director?.edition) }
}

/** Checks an input against the flow's schema, and warns of the keys that it drops. */
export async function planInput(code: LoadedFlow, given: unknown): Promise<Pick<Plan, 'input' | 'warnings'>> {
  const { input, dropped } = await parseInput(code, given)
  const message = `The flow's input schema drops ${listOf(dropped)}.`
  const warnings: WarnEntry[] = dropped.length > 0 ? [{ type: 'warn', code: 'input_dropped', message }] : []
  return { input: input === undefined ? undefined : encodeInput(input), warnings }
}

/** The first record of a run. This stores its input, if that is large. */
export function headerOf({ id, input, settings, sweep, flowDigest }: Plan, values: ValueStore): RunEntry {
  return {
    type: 'run',
    v: FORMAT_VERSION,
    id,
    input: input && values.save(input),
    ...settings,
    nonce: newNonce(),
    sweep,
    flow_digest: flowDigest,
  }
}

/** What keeps a run's step keys apart from those of any other run. */
export function newNonce(): string {
  return randomBytes(8).toString('hex')
}

function encodeInput(input: unknown): Encoded {
  try {
    return encode(input, "the flow's input")
  } catch (error) {
    throw new Refusal('bad_input', messageOf(error))
  }
}
