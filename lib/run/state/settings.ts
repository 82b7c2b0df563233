import fs from 'node:fs'
import path from 'node:path'
import { isDeepStrictEqual } from 'node:util'
import { folderOf, type LoadedEnvelope } from '../../envelope.js'
import { Refusal } from '../../errors.js'
import {
  isAiSdkModel,
  resolveScriptPath,
  mapScriptPath,
  listOfModels,
  nameOfModel,
  type ModelChoices,
} from '../../providers/index.js'
import type { JournalRecord, ResumeEntry, RunEntry, Settings } from './records.js'

/** The settings that each process of a run has had, the present ones last. */
export function settingsHistory(header: RunEntry, records: readonly JournalRecord[]): Settings[] {
  const history: Settings[] = [header]
  for (const record of records) {
    if (record.type !== 'resume' && record.type !== 'fork' && record.type !== 'handoff') continue
    history.push({ ...(history.at(-1) ?? header), ...record })
  }
  return history
}

/** The first record of a run, with the settings that the run has now. */
export function latestSettings(records: readonly JournalRecord[]): Omit<RunEntry, 'type'> {
  const header = records[0] as RunEntry
  return { ...header, ...settingsOnly(settingsHistory(header, records).at(-1) ?? header) }
}

/** The settings, without the other fields of the records that they came from. */
export function settingsOnly(settings: Settings): Settings {
  const { flow, workspace, dir, model, base_url, fallback_models, snapshots, envelope, envelope_id, envelope_file } =
    settings
  return { flow, workspace, dir, model, base_url, fallback_models, snapshots, envelope, envelope_id, envelope_file }
}

/** The settings that differ, as a `resume` record holds them. */
export function changesBetween(before: Settings, now: Settings): Omit<ResumeEntry, 'type'> {
  const earlier = new Map(Object.entries(before))
  const differs = ([key, value]: [string, unknown]): boolean => !isDeepStrictEqual(value, earlier.get(key))
  return Object.fromEntries(Object.entries(settingsOnly(now)).filter(differs))
}

/** The flow that an envelope stands for when none is named. */
export function defaultFlow(loaded: LoadedEnvelope): string {
  return path.resolve(folderOf(loaded), loaded.envelope.flow ?? 'flow.ts')
}

/** The envelope's model, with a script's path made absolute. */
export function defaultModel(loaded: LoadedEnvelope): string | undefined {
  const { model } = loaded.envelope
  return model === undefined ? undefined : resolveScriptPath(model, folderOf(loaded))
}

/** What the journal says of a model. A key is never part of it. */
export function modelSettings(
  choices: ModelChoices | undefined,
  baseUrl?: string,
): Pick<Settings, 'model' | 'base_url' | 'fallback_models'> {
  const [first, ...rest] = listOfModels(choices).map((choice) => {
    if (typeof choice === 'string') return { name: resolveScriptPath(choice, process.cwd()), url: baseUrl }
    if ('generate' in choice || isAiSdkModel(choice)) return { name: nameOfModel(choice) }
    return { name: resolveScriptPath(choice.name, process.cwd()), url: choice.baseUrl ?? baseUrl }
  })
  return {
    model: first?.name ?? null,
    base_url: (first ? first.url : baseUrl) ?? null,
    fallback_models: rest.length > 0 ? rest.map(({ name }) => name) : undefined,
  }
}

/** The absolute path of a workspace. One that is not a folder is refused. */
export function existingWorkspace(workspace: string): string {
  const folder = path.resolve(workspace)
  if (fs.existsSync(folder) && fs.statSync(folder).isDirectory()) return folder
  throw new Refusal(
    'bad_workspace',
    `the workspace ${folder} is not a folder. Create it, or name another with --workspace.`,
  )
}

/** Follows a project that was moved or copied together with its runs: paths that lay around them have moved too. */
export function followMove(settings: Settings, dir: string): Settings {
  const [from, to] = [path.dirname(settings.dir), path.dirname(dir)]
  const moved = (file: string): string => {
    const relative = path.relative(from, file)
    const isInside = path.isAbsolute(file) && relative.split(path.sep)[0] !== '..'
    return isInside && fs.existsSync(path.join(to, relative)) ? path.join(to, relative) : file
  }
  const flow = moved(settings.flow)
  if (flow === settings.flow && fs.existsSync(settings.workspace)) return { ...settings, dir }
  return {
    ...settings,
    dir,
    flow,
    workspace: moved(settings.workspace),
    model: settings.model && mapScriptPath(settings.model, moved),
    envelope_file: settings.envelope_file && moved(settings.envelope_file),
  }
}
