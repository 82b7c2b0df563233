import fs from 'node:fs'
import path from 'node:path'
import type { Envelope } from '../envelope.js'
import {
  drive,
  existingWorkspace,
  loadFlow,
  loadRun,
  locatedSettings,
  Lock,
  prepareModels,
  recordedFlow,
  recoverRun,
  ReplayMismatch,
  Run,
  settingsHistory,
  ValueStore,
  watchForStandstill,
  type Flow,
  type LoadedRun,
  type Settings,
} from '../run/index.js'
import { inTemporaryFolder } from '../temporary.js'
import { Difference } from './difference.js'
import { ReplayVerifier } from './replay-verifier.js'

interface ReplayOptions {
  /** Runs the real tools, except those that are `once`, and compares their results with the recorded ones. */
  liveTools?: boolean
  /** Default: the recorded one if it is still there, and else the current folder. */
  workspace?: string
}

/**
 * Runs today's flow against a recorded run, given by the path of its journal or folder, with no key and no network. It
 * throws an assertion error, with a diff, at the first step that differs. Gives the number of steps that matched.
 */
export async function assertReplays(flow: Flow, journalOrFolder: string, options: ReplayOptions = {}): Promise<number> {
  return replay(await loadRun(journalOrFolder), flow, options)
}

/** The same, for a run that has been read. With no flow, it loads the recorded one. */
export function replay(recording: LoadedRun, flow: Flow | undefined, options: ReplayOptions): Promise<number> {
  return inTemporaryFolder(async (folder) => {
    const { header, history, records } = recording
    const settings = settingsFor(recording, options)
    const code = await loadFlow(flow ?? recordedFlow(header.id, settings))
    // Whatever the runner writes goes to this folder, so that the recording stays as it is.
    const large = path.join(recording.folder, 'values')
    if (fs.existsSync(large)) fs.cpSync(large, path.join(folder, 'values'), { recursive: true })

    const verifier = new ReplayVerifier(recording, options.liveTools ?? false)
    const lock = await Lock.acquire(folder)
    const run = new Run({
      ...{ header, history, settings, folder, lock, opening: [], listeners: {}, director: verifier },
      earlier: settingsHistory(header, records),
      recovered: await recoverRun(folder, lock),
      values: new ValueStore(folder),
      models: await prepareModels(settings, undefined, []),
    })
    try {
      watchForStandstill(run, () => run.stop({ status: 'waiting', waiting: [] }))
      const result = await drive(run, () => code.main(recording.read(header.input)), {})
      verifier.judgeEnding(run, result)
      return run.replay.served
    } catch (error) {
      if (!(error instanceof ReplayMismatch)) throw error
      const { step, recorded, asked } = error.inputs
      throw new Difference(step, 'is asked for with another input', run.values.read(recorded), run.values.read(asked))
    } finally {
      lock.release()
    }
  })
}

/** A replay spends nothing, so it has no model and no cap can stop it. */
function settingsFor(recording: LoadedRun, { workspace }: ReplayOptions): Settings {
  const moved = locatedSettings(recording)
  const { allowed_tools, forbidden_tools, sandbox } = moved.envelope
  const caps = {
    max_rounds: Infinity,
    max_tool_calls: Infinity,
    max_input_tokens: Infinity,
    max_output_tokens: Infinity,
  }
  const envelope: Envelope = { ...caps, allowed_tools, forbidden_tools, sandbox }
  const place = workspace ?? (fs.existsSync(moved.workspace) ? moved.workspace : '.')
  return { ...moved, workspace: existingWorkspace(place), model: null, envelope }
}
