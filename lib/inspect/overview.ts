import fs from 'node:fs'
import type { Envelope, Limits } from '../envelope.js'
import { messageOf } from '../errors.js'
import {
  headerIn,
  History,
  journalOf,
  latestSettings,
  ownerElsewhere,
  readFailure,
  runFolder,
  type LoadedRun,
  type RunSpend,
  type RunStore,
  type Status,
  type Waiting,
} from '../run/index.js'
import { currentStep } from './tree.js'

/** A run in one line. Only `id`, `status` and `error` are known of a damaged one. */
export interface Overview {
  id: string
  flow: string | null
  status: Status | 'damaged'
  /** Where it is, or where it stopped. */
  step: string | null
  /** The steps that cannot continue yet, if it is `waiting`, and when it is due to continue. */
  waiting?: Waiting[]
  wakes_at?: string
  tags?: Record<string, string>
  spend: RunSpend | null
  caps?: Limits
  started_at: string
  /** The machine or store that has it, if it is `remote`. */
  target?: string
  /** The name of the sweep that it is part of. */
  sweep?: string
  error?: string
}

/** Orders runs by their starts, the latest first. */
export function byNewest(a: Overview, b: Overview): number {
  return Date.parse(b.started_at) - Date.parse(a.started_at)
}

/** A run whose records may be just its first and its last. */
type Outline = Omit<LoadedRun, 'read' | 'values'>

/** Reads as little of the journal as possible. Never throws: a run that cannot be read is returned as `damaged`. */
export async function overviewOf(
  store: RunStore,
  id: string,
  describe = (run: Outline): Overview | Promise<Overview> => overviewFrom(id, run),
): Promise<Overview> {
  const folder = runFolder(store.dir, id)
  const file = journalOf(folder)
  try {
    const { records, status } = await store.outlineOf(id)
    const header = headerIn(records, file)
    return await describe({
      folder,
      header,
      records,
      history: new History(records),
      settings: latestSettings(records),
      status,
    })
  } catch (error) {
    const why = messageOf(readFailure(file, error))
    return { id, flow: null, status: 'damaged', step: null, spend: null, started_at: changedAt(folder), error: why }
  }
}

/** The overview of a run that is already loaded. */
export function overviewFrom(id: string, run: Outline): Overview {
  const { folder, header, records, history, settings, status } = run
  return {
    id,
    flow: header.flow,
    status,
    step: (history.end ? history.end.step : currentStep(history)) ?? null,
    waiting: status === 'waiting' ? history.end?.waiting : undefined,
    wakes_at: status === 'waiting' ? history.end?.wakes_at : undefined,
    tags: header.tags,
    spend: history.spend,
    caps: capsOf(settings.envelope),
    started_at: header.at,
    target: ownerElsewhere(records, folder)?.target ?? undefined,
    sweep: header.sweep,
  }
}

/** Only the `max_` keys of an envelope. */
export function capsOf(envelope: Envelope): Limits {
  return Object.fromEntries(Object.entries(envelope).filter(([key]) => key.startsWith('max_')))
}

/** When a run's folder last changed, which stands in for its start if its journal cannot be read. */
function changedAt(folder: string): string {
  return (fs.lstatSync(folder, { throwIfNoEntry: false })?.mtime ?? new Date()).toISOString()
}
