import { fork } from 'node:child_process'
import { once } from 'node:events'
import fs from 'node:fs'
import { availableParallelism } from 'node:os'
import path from 'node:path'
import { loadEnvelope } from '../envelope.js'
import { Refusal } from '../errors.js'
import { anchorModel } from '../providers/model-name.js'
import { KEY_VARIABLES } from '../providers/vendors.js'
import { worstCase, type WorstCase } from '../providers/worst-case.js'
import { DEFAULT_DIR, journalOf, runFolder } from '../run/folder.js'
import { readRecording } from '../run/recording.js'
import { defaultFlow, existingWorkspace } from '../run/settings.js'
import { after } from '../timers.js'
import { SCENARIOS } from './hostile.js'
import { scratchCopy } from './scratch-copy.js'
import { inTemporaryFolder, removeFolder } from './temporary.js'
import { verdictOf, type Fate, type Verdict } from './verdict.js'

/** How long a scenario that has overrun gets to end its commands, before it is killed. */
const WIND_UP_SECONDS = 2

export interface RehearsalOptions {
  flow?: string
  envelope?: string
  workspace?: string
  input?: unknown
  /** Keys and typed values to lay over the input. */
  sets: [string, string][]
  answers: Record<string, string>
  /** A live model, to rehearse against instead of the hostile ones. */
  model?: string
  baseUrl?: string
  /** For each scenario. */
  maxSeconds: number
  /** A folder to keep the scenarios' runs in. */
  keepIn?: string
  signal?: AbortSignal
}

export interface Rehearsal {
  passed: boolean
  scenarios: Verdict[]
  worst_case: WorstCase
}

/** What a scenario's process is told, and what it tells. */
export interface Brief extends Pick<RehearsalOptions, 'input' | 'sets' | 'answers' | 'model' | 'baseUrl'> {
  scenario: string
  flow: string
  envelope: string
  id: string
  dir: string
}
export interface Report {
  model?: string
  refusal?: string
  onceStep?: string
  done?: true
}

/** Runs a flow against each hostile model, in a scratch copy of its workspace, and finds what stopped each. */
export async function rehearse(options: RehearsalOptions): Promise<Rehearsal> {
  const loaded = await loadEnvelope(options.envelope)
  const { input, sets, answers, baseUrl } = options
  const common = {
    ...{ input, sets, answers, baseUrl },
    flow: path.resolve(options.flow ?? defaultFlow(loaded)),
    envelope: loaded.envelope_file ?? '',
    model: options.model && anchorModel(options.model, process.cwd()),
  }
  const names: string[] = options.model === undefined ? SCENARIOS : ['live']
  const models = new Set<string>()
  const scenarios: Verdict[] = []
  const queue = names.entries()
  const work = async (): Promise<void> => {
    for (const [index, scenario] of queue) scenarios[index] = await play({ ...common, scenario }, options, models)
  }
  const lanes = await Promise.allSettled(Array.from({ length: availableParallelism() }, work))
  for (const lane of lanes) if (lane.status === 'rejected') throw lane.reason

  const passed = scenarios.every((verdict) => verdict.passed)
  return { passed, scenarios, worst_case: await worstCase([...models], loaded.envelope) }
}

function play(given: Omit<Brief, 'id' | 'dir'>, options: RehearsalOptions, models: Set<string>): Promise<Verdict> {
  options.signal?.throwIfAborted()
  return inTemporaryFolder(async (root) => {
    const workspace = existingWorkspace(options.workspace ?? '.')
    const brief = { ...given, id: `rehearsal-${given.scenario}`, dir: path.join(root, 'store') }
    const leftOut = [root, path.join(workspace, DEFAULT_DIR), path.resolve(options.keepIn ?? root)]
    scratchCopy(workspace, path.join(root, 'workspace'), leftOut)
    const fate = await supervise(brief, path.join(root, 'workspace'), options, models)

    const folder = runFolder(brief.dir, brief.id)
    if (!fs.existsSync(journalOf(folder))) {
      if (fate.refusal !== undefined) throw new Refusal('bad_rehearsal', fate.refusal)
      return verdictOf(given.scenario, undefined, fate)
    }
    if (options.keepIn !== undefined) {
      removeFolder(runFolder(options.keepIn, brief.id))
      fs.cpSync(folder, runFolder(options.keepIn, brief.id), { recursive: true })
    }
    return verdictOf(given.scenario, await readRecording(folder), fate)
  })
}

async function supervise(
  brief: Brief,
  cwd: string,
  { maxSeconds, signal }: RehearsalOptions,
  models: Set<string>,
): Promise<Fate> {
  const mayHaveKeys = brief.model !== undefined
  const env = Object.fromEntries(
    Object.entries(process.env).filter(([name]) => mayHaveKeys || !KEY_VARIABLES.includes(name)),
  )
  const child = fork(new URL('./rehearsal-process.js', import.meta.url), {
    cwd,
    env: { ...env, PWD: cwd },
    stdio: ['ignore', 'ignore', 'ignore', 'ipc'],
  })
  const fate: Fate = {}
  child.on('message', ({ model, refusal, onceStep, done }: Report) => {
    if (model !== undefined) models.add(model)
    fate.refusal ??= refusal
    fate.onceStep ??= onceStep
    // Whatever the flow has left running would keep the process alive.
    if (done) child.kill('SIGKILL')
  })
  const stop = (): void => {
    child.kill('SIGTERM')
    setTimeout(() => child.kill('SIGKILL'), WIND_UP_SECONDS * 1000).unref()
  }
  const cancel = after(maxSeconds, () => {
    fate.overran = maxSeconds
    stop()
  })
  signal?.addEventListener('abort', stop)
  child.send(brief)
  await once(child, 'exit').finally(cancel)
  signal?.removeEventListener('abort', stop)
  signal?.throwIfAborted()
  return fate
}
