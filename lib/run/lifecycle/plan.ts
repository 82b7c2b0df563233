import { randomBytes } from 'node:crypto'
import { loadEnvelope } from '../../envelope.js'
import { messageOf, Refusal } from '../../errors.js'
import { listOf } from '../../formats/phrases.js'
import type { Models } from '../../providers/index.js'
import { loadFlow, nameOf, parseInput, type Flow, type LoadedFlow } from '../loader/index.js'
import {
  defaultFlow,
  defaultModel,
  existingWorkspace,
  formatOf,
  modelSettings,
  type RunEntry,
  type Settings,
  type WarnEntry,
} from '../state/index.js'
import { storeFor, newRunId } from '../store/index.js'
import { encode, type Encoded, type ValueStore } from '../values/index.js'
import { prepareModels } from './models.js'
import type { HostOptions, RunOptions } from './options.js'

/** A new run that has passed every check, and of which nothing is written yet. */
export interface RunPlan {
  id: string
  settings: Settings
  models: Models
  code: LoadedFlow
  input?: Encoded
  warnings: WarnEntry[]
  sweep?: string
  /** For a run of a sweep: which version of the flow it begins with. */
  flowDigest?: string
  tags?: RunEntry['tags']
  onChanged?: RunEntry['on_changed']
}

/** Makes every check that can refuse a new run, and loads its flow. */
export async function planRun(
  flow: Flow | undefined,
  options: Partial<RunOptions>,
  host: HostOptions = {},
): Promise<RunPlan> {
  const plan = await planFlow(flow, options, host)
  const given = host.inputFor ? host.inputFor(plan.code) : options.input
  return { ...plan, ...(await planInput(plan.code, given)) }
}

/** The part of a plan that holds for any input. */
export async function planFlow(
  flow: Flow | undefined,
  options: Partial<RunOptions>,
  host: HostOptions = {},
): Promise<Omit<RunPlan, 'input' | 'warnings'>> {
  const loaded = await loadEnvelope(options.envelope)
  const { id = newRunId(), tags, onChanged } = options
  const store = await storeFor(options)
  const settings: Settings = {
    flow: nameOf((flow ??= defaultFlow(loaded))),
    workspace: existingWorkspace(options.workspace ?? '.'),
    dir: store.dir,
    ...modelSettings(options.model ?? defaultModel(loaded), host.baseUrl),
    snapshots: options.snapshots || undefined,
    ...loaded,
  }
  await store.assertFree(id)
  const code = await loadFlow(flow, host.testHooks?.cacheKey)
  const models = await prepareModels(settings, options.model, [], host.testHooks)
  return { id, settings, models, tags, onChanged, code }
}

/** Checks an input against the flow's schema, and warns of the keys that it drops. */
export async function planInput(code: LoadedFlow, given: unknown): Promise<Pick<RunPlan, 'input' | 'warnings'>> {
  const { input, dropped } = await parseInput(code, given)
  const message = `The flow's input schema drops ${listOf(dropped)}.`
  const warnings: WarnEntry[] = dropped.length > 0 ? [{ type: 'warn', code: 'input_dropped', message }] : []
  return { input: input === undefined ? undefined : encodeInput(input), warnings }
}

/** The first record of a run. This stores its input, if that is large. */
export function headerOf(plan: RunPlan, values: ValueStore): RunEntry {
  const { id, input, settings, sweep, flowDigest, tags, onChanged } = plan
  return {
    type: 'run',
    v: formatOf(settings),
    id,
    input: input && values.save(input),
    ...settings,
    nonce: newNonce(),
    sweep,
    flow_digest: flowDigest,
    tags,
    on_changed: onChanged,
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
