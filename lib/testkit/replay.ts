import fs from 'node:fs'
import type { Envelope } from '../envelope.js'
import {
  existingWorkspace,
  storeFor,
  loadFlow,
  loadRun,
  locatedSettings,
  openRun,
  prepareModels,
  recordedFlow,
  ReplayMismatch,
  settingsHistory,
  type Flow,
  type HostOptions,
  type LoadedRun,
  type Settings,
} from '../run/index.js'
import { inTemporaryFolder } from '../temporary.js'
import { Difference } from './difference.js'
import { ReplayVerifier } from './replay-verifier.js'

interface ReplayOptions {
  /** Runs the real tools, except those that are `once`, and compares their results with the recorded ones. */
  liveTools?: boolean
  /** Default: the recorded workspace if it still exists, else the current folder. */
  workspace?: string
}

/**
 * Replays the current flow against a recorded run, given the path of its journal or folder. Needs no key or network.
 * Throws an assertion error with a diff at the first step that differs. Returns the number of steps that matched.
 */
export async function assertReplays(flow: Flow, journalOrFolder: string, options: ReplayOptions = {}): Promise<number> {
  return replay(await loadRun(journalOrFolder), flow, options)
}

/** Like `assertReplays`, for a run that is already loaded. With no flow, loads the recorded one. */
export async function replay(original: LoadedRun, flow: Flow | undefined, options: ReplayOptions): Promise<number> {
  const { header, history, records } = original
  const settings = settingsFor(original, options)
  const code = await loadFlow(flow ?? recordedFlow(header.id, settings))
  const models = await prepareModels(settings, undefined, [])
  const verifier = new ReplayVerifier(original, options.liveTools ?? false)
  const host: HostOptions = { testHooks: verifier, onOpen: (run) => verifier.onOpen(run) }

  // Whatever the runner writes goes to a new run in this folder, so that the original stays as it is.
  return inTemporaryFolder(async (dir) => {
    try {
      const result = await openRun(
        { store: await storeFor({ dir }), id: 'replay', isNew: true },
        {},
        host,
        ({ values }) => {
          values.copyFrom(original.values)
          const main = (): unknown => code.main(original.read(header.input))
          return {
            header,
            settings,
            earlierSettings: settingsHistory(header, records),
            history,
            models,
            entries: [],
            main,
          }
        },
      )
      verifier.checkEnding(result)
      return verifier.run.replay.served
    } catch (error) {
      if (!(error instanceof ReplayMismatch)) throw error
      throw new Difference(error.step, 'was called with a different input', error.recorded, error.requested)
    }
  })
}

/** A replay spends nothing, so it has no model and no cap can stop it. */
function settingsFor(original: LoadedRun, { workspace }: ReplayOptions): Settings {
  const moved = locatedSettings(original)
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
