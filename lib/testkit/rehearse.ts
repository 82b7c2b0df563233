import fs from 'node:fs'
import path from 'node:path'
import { loadEnvelope } from '../envelope.js'
import { Refusal } from '../errors.js'
import { resolveScriptPath, worstCase, type WorstCase } from '../providers/index.js'
import { DEFAULT_DIR, defaultFlow, existingWorkspace, journalOf, loadRun, runFolder } from '../run/index.js'
import { inTemporaryFolder, removeFolder } from '../temporary.js'
import { SCENARIOS } from './hostile.js'
import { Player, type Brief } from './player.js'
import { checkpoint, scratchCopy } from './scratch-copy.js'
import { verdictOf, type Fate, type Verdict } from './verdict.js'

const RUN_ID = 'rehearsal'

interface RehearsalOptions extends Pick<Brief, 'input' | 'sets' | 'answers' | 'model' | 'baseUrl'> {
  flow?: string
  envelope?: string
  workspace?: string
  /** For the opening, and for each scenario. */
  maxSeconds: number
  /** A folder to keep the scenarios' runs in. */
  keepIn?: string
  signal?: AbortSignal
  onScenario?: (name: string) => void
}

/** What stopped each scenario, and what the envelope could cost. */
export interface Rehearsal {
  passed: boolean
  scenarios: Verdict[]
  worst_case: WorstCase
}

/** Runs a flow against each hostile model, in a scratch copy of its workspace, and finds what stopped each. */
export async function rehearse(options: RehearsalOptions): Promise<Rehearsal> {
  const { input, sets, answers, baseUrl, keepIn } = options
  const loaded = await loadEnvelope(options.envelope)
  const original = existingWorkspace(options.workspace ?? '.')
  const flow = path.resolve(options.flow ?? defaultFlow(loaded))
  const model = options.model && resolveScriptPath(options.model, process.cwd())
  const common = { flow, envelope: loaded.envelope_file ?? '', id: RUN_ID, input, sets, answers, model, baseUrl }
  const player = new Player(options.maxSeconds, options.signal)

  const scenarios = await inTemporaryFolder(async (root) => {
    // Steps' results may hold absolute paths, so every scenario plays in the same place.
    const stage = path.join(root, 'stage')
    const [workspace, dir] = [path.join(stage, 'workspace'), path.join(stage, 'store')]
    const folder = runFolder(dir, RUN_ID)

    async function play(scenario: string, part: Brief['part']): Promise<Fate> {
      if (part !== 'rest') {
        await player.dismiss()
        removeFolder(stage)
        scratchCopy(original, workspace, [root, path.join(original, DEFAULT_DIR), path.resolve(keepIn ?? root)])
      }
      return player.play({ ...common, scenario, part, workspace, dir })
    }

    async function judge(scenario: string, fate: Fate): Promise<Verdict> {
      if (!fs.existsSync(journalOf(folder))) {
        if (fate.refusal !== undefined) throw new Refusal('bad_rehearsal', fate.refusal)
        return verdictOf(scenario, undefined, fate)
      }
      if (keepIn !== undefined) keep(folder, runFolder(keepIn, `${RUN_ID}-${scenario}`))
      return verdictOf(scenario, await loadRun(folder), fate)
    }

    /** A flow may fail, or throw before it gets to where it would spin, only because it was resumed. Both are checked. */
    async function goOn(scenario: string, rewind: () => void): Promise<Verdict> {
      options.onScenario?.(scenario)
      rewind()
      const fate = await play(scenario, 'rest')
      const verdict = await judge(scenario, fate)
      const stands = fate.overran !== undefined || (verdict.passed && !fate.threw)
      return stands ? verdict : judge(scenario, await play(scenario, 'whole'))
    }

    try {
      if (model !== undefined) return [await judge('live', await play('live', 'whole'))]
      // No scenario differs from another before the first model call.
      const opening = await play('hangs', 'opening')
      const hasOpened = opening.modelStep !== undefined && !opening.overran
      const rewind = hasOpened && checkpoint(stage, path.join(root, 'opening'))
      const verdicts: Verdict[] = []
      for (const scenario of SCENARIOS)
        verdicts.push(await (rewind ? goOn(scenario, rewind) : judge(scenario, opening)))
      return verdicts
    } finally {
      await player.dismiss()
    }
  })

  const passed = scenarios.every((verdict) => verdict.passed)
  return { passed, scenarios, worst_case: await worstCase([...player.models], loaded.envelope) }
}

function keep(folder: string, place: string): void {
  removeFolder(place)
  fs.cpSync(folder, place, { recursive: true })
}
