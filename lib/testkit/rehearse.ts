import fs from 'node:fs'
import path from 'node:path'
import { loadEnvelope } from '../envelope.js'
import { Refusal } from '../errors.js'
import { resolveScriptPath, worstCase, type WorstCase } from '../providers/index.js'
import { DEFAULT_DIR, defaultFlow, existingWorkspace, journalOf, loadRun, runFolder } from '../run/index.js'
import { inTemporaryFolder, removeFolder } from '../temporary.js'
import { SCENARIOS } from './hostile.js'
import { ScenarioRunner, type ScenarioRequest } from './scenario-runner.js'
import { checkpoint, scratchCopy } from './scratch-copy.js'
import { verdictOf, type ScenarioOutcome, type Verdict } from './verdict.js'

const RUN_ID = 'rehearsal'

interface RehearsalOptions extends Pick<
  ScenarioRequest,
  'input' | 'sets' | 'answers' | 'messages' | 'model' | 'baseUrl'
> {
  flow?: string
  envelope?: string
  workspace?: string
  /** The time limit for the opening, and for each scenario. */
  maxSeconds: number
  /** A folder to keep the scenarios' runs in. */
  keepIn?: string
  signal?: AbortSignal
  onScenario?: (name: string) => void
}

/** What stopped each scenario, and the maximum cost that the envelope allows. */
export interface Rehearsal {
  passed: boolean
  scenarios: Verdict[]
  worst_case: WorstCase
}

/** Runs a flow against each hostile model, in a scratch copy of its workspace, and finds what stopped each. */
export async function rehearse(options: RehearsalOptions): Promise<Rehearsal> {
  const { input, sets, answers, messages, baseUrl, keepIn } = options
  const loaded = await loadEnvelope(options.envelope)
  const original = existingWorkspace(options.workspace ?? '.')
  const flow = path.resolve(options.flow ?? defaultFlow(loaded))
  const model = options.model && resolveScriptPath(options.model, process.cwd())
  const common = {
    flow,
    envelope: loaded.envelope_file ?? '',
    id: RUN_ID,
    input,
    sets,
    answers,
    messages,
    model,
    baseUrl,
  }
  const runner = new ScenarioRunner(options.maxSeconds, options.signal)

  const scenarios = await inTemporaryFolder(async (root) => {
    // Step results may contain absolute paths, so every scenario runs in the same folder.
    const stage = path.join(root, 'stage')
    const [workspace, dir] = [path.join(stage, 'workspace'), path.join(stage, 'store')]
    const folder = runFolder(dir, RUN_ID)

    async function play(scenario: string, part: ScenarioRequest['part']): Promise<ScenarioOutcome> {
      if (part !== 'rest') {
        await runner.kill()
        removeFolder(stage)
        scratchCopy(original, workspace, [root, path.join(original, DEFAULT_DIR), path.resolve(keepIn ?? root)])
      }
      return runner.play({ ...common, scenario, part, workspace, dir })
    }

    async function judge(scenario: string, outcome: ScenarioOutcome): Promise<Verdict> {
      if (!fs.existsSync(journalOf(folder))) {
        if (outcome.refusal !== undefined) throw new Refusal('bad_rehearsal', outcome.refusal)
        return verdictOf(scenario, undefined, outcome)
      }
      if (keepIn !== undefined) keep(folder, runFolder(keepIn, `${RUN_ID}-${scenario}`))
      return verdictOf(scenario, await loadRun(folder), outcome)
    }

    /**
     * Resumes a scenario from the opening. A flow may fail, or throw before the point where it would spin, only because
     * it was resumed, so both cases are checked again with a run from the start.
     */
    async function resumeScenario(scenario: string, rewind: () => void): Promise<Verdict> {
      options.onScenario?.(scenario)
      rewind()
      const outcome = await play(scenario, 'rest')
      const verdict = await judge(scenario, outcome)
      const isFinal = outcome.timedOutAfter !== undefined || (verdict.passed && !outcome.threw)
      return isFinal ? verdict : judge(scenario, await play(scenario, 'whole'))
    }

    try {
      if (model !== undefined) return [await judge('live', await play('live', 'whole'))]
      // All scenarios are identical up to the first model call.
      const opening = await play('hangs', 'opening')
      const hasOpened = opening.modelStep !== undefined && !opening.timedOutAfter
      const rewind = hasOpened && checkpoint(stage, path.join(root, 'opening'))
      const verdicts: Verdict[] = []
      for (const scenario of SCENARIOS)
        verdicts.push(await (rewind ? resumeScenario(scenario, rewind) : judge(scenario, opening)))
      return verdicts
    } finally {
      await runner.kill()
    }
  })

  const passed = scenarios.every((verdict) => verdict.passed)
  return { passed, scenarios, worst_case: await worstCase([...runner.models], loaded.envelope) }
}

function keep(folder: string, place: string): void {
  removeFolder(place)
  fs.cpSync(folder, place, { recursive: true })
}
