import { escapeControls } from '../../formats/phrases.js'
import type { Json } from '../api-types.js'

/** `flows/starter/flow.ts` is "starter", and `jobs/train.ts` is "train". */
export function flowName(file: string): string {
  const [name = '', folder] = file.split('/').reverse()
  const stem = name.replace(/\.[cm]?[jt]s$|\.?envelope\.json$/, '')
  return ((stem === 'flow' || stem === '') && folder) || stem || name
}

export function modelName(model: string): string {
  return model.startsWith('scripted:') ? 'scripted model' : model
}

/** The last part of a step's id, as it was named. */
export function stepName(id: string): string {
  const part = id.slice(id.lastIndexOf('/') + 1)
  return escapeControls(part.replace(/%(25|2F|23|3D)/g, (escape) => decodeURIComponent(escape)))
}

export function isRecord(value: Json | undefined): value is Record<string, Json> {
  return typeof value === 'object' && value !== null && !Array.isArray(value)
}
