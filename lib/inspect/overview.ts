import fs from 'node:fs'
import type { Envelope, Limits } from '../envelope.js'
import { messageOf } from '../errors.js'
import { parseRecords, readBytes } from '../journal.js'
import {
  checkRecords,
  headerIn,
  History,
  journalOf,
  ownerElsewhere,
  readerOf,
  readFailure,
  recordsOfSync,
  runFolder,
  runIds,
  settingsHistory,
  statusOf,
  type JournalRecord,
  type LoadedRun,
  type RunSpend,
  type Status,
  type Waiting,
} from '../run/index.js'
import { currentStep, totalSpend } from './tree.js'

/** For a longer journal that has ended, only this many bytes are read from each end. */
const END_BYTES = 8192

/** A run in one line. Only `id`, `status` and `error` are known of a damaged one. */
export interface Overview {
  id: string
  flow: string | null
  status: Status | 'damaged'
  /** Where it is, or where it stopped. */
  step: string | null
  /** The steps that need a person, if it is `waiting`. */
  waiting?: Waiting[]
  spend: RunSpend | null
  caps?: Limits
  started_at: string
  /** The machine that has it, if it is `remote`. */
  target?: string
  /** The name of the sweep that it is part of. */
  sweep?: string
  error?: string
}

/** Every run in a folder, newest first. */
export function overviews(dir: string): Overview[] {
  return runIds(dir)
    .map((id) => overviewOf(id, runFolder(dir, id)))
    .sort(byNewest)
}

/** Orders runs by their starts, the latest first. */
export function byNewest(a: Overview, b: Overview): number {
  return Date.parse(b.started_at) - Date.parse(a.started_at)
}

/** Reads as little of the journal as possible. Never throws: a run that cannot be read is returned as `damaged`. */
export function overviewOf(id: string, folder: string): Overview {
  const file = journalOf(folder)
  try {
    const records = firstAndLastRecords(file) ?? recordsOfSync(readerOf(file, true))
    const header = headerIn(records, file)
    const settings = settingsHistory(header, records).at(-1) ?? header
    const history = new History(records)
    return overviewFrom(id, { folder, header, records, history, settings, status: statusOf(records, folder) })
  } catch (error) {
    const why = messageOf(readFailure(file, error))
    return { id, flow: null, status: 'damaged', step: null, spend: null, started_at: changedAt(folder), error: why }
  }
}

/** The overview of a run that is already loaded. */
export function overviewFrom(id: string, run: Omit<LoadedRun, 'read'>): Overview {
  const { folder, header, records, history, settings, status } = run
  return {
    id,
    flow: header.flow,
    status,
    step: (history.end ? history.end.step : currentStep(history)) ?? null,
    waiting: status === 'waiting' ? history.end?.waiting : undefined,
    spend: totalSpend(history),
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

/** The first and last records, if they are enough for an overview: the last is an `end` under the same envelope. */
function firstAndLastRecords(file: string): JournalRecord[] | undefined {
  const { size } = fs.statSync(file)
  if (size <= END_BYTES) return undefined
  const [head, tail] = [readBytes(file, 0, END_BYTES), readBytes(file, size - END_BYTES, END_BYTES)]
  const lastLine = tail.subarray(tail.lastIndexOf('\n', -2) + 1)
  const seq = /^{"seq":(\d+),"type":"end"/.exec(lastLine.toString('latin1', 0, 40))?.[1]
  if (seq === undefined) return undefined
  const ends = [parseRecords(head.subarray(0, head.indexOf('\n') + 1)), parseRecords(lastLine, Number(seq) - 1)]
  const stamped = ends.flatMap((end) => end.records)
  const [first, last] = stamped.length === 2 ? checkRecords(stamped, file) : []
  return first && last && first.envelope_id === last.envelope_id ? [first, last] : undefined
}

/** When a run's folder last changed, which stands in for its start if its journal cannot be read. */
function changedAt(folder: string): string {
  return (fs.lstatSync(folder, { throwIfNoEntry: false })?.mtime ?? new Date()).toISOString()
}
