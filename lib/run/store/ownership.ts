// Which machine owns a run follows from its `handoff` records. Each target keeps the run in a folder that is named for
// the transfer, so a copy of the journal tells by where it lies whether it is the one that may continue.
import path from 'node:path'
import { Refusal } from '../../errors.js'
import { scriptOf } from '../../providers/index.js'
import {
  settingsHistory,
  type HandoffEntry,
  type JournalRecord,
  type Recorded,
  type RunEntry,
  type Settings,
} from '../state/index.js'
import { dirOf } from './layout.js'

export type Handoff = Recorded<HandoffEntry>

/** The run's own handoffs, oldest first, without its moves between stores. */
export function handoffsOf(records: readonly JournalRecord[]): Handoff[] {
  return transfersOf(records).filter(({ store }) => !store)
}

/** Those that a fork has copied were the original's. */
function transfersOf(records: readonly JournalRecord[]): Handoff[] {
  const since = records.findLastIndex(({ type }) => type === 'fork')
  return records.filter((record, index): record is Handoff => record.type === 'handoff' && index > since)
}

/** The handoff by which another machine or store owns the run, if one does. */
export function ownerElsewhere(records: readonly JournalRecord[], folder: string): Handoff | undefined {
  const handoffs = transfersOf(records)
  const last = handoffs.at(-1)
  if (!last) return undefined
  const leadsHere = ({ target, dir }: Handoff): boolean => target !== null && dir === dirOf(folder)
  const isHere = last.target === null ? !handoffs.some(leadsHere) : leadsHere(last)
  return isHere ? undefined : last
}

/** Refuses a run that another machine owns, and says how to reach it. */
export function assertOwnedHere(records: readonly JournalRecord[], folder: string): void {
  const owner = ownerElsewhere(records, folder)
  if (!owner) return
  const id = path.basename(folder)
  if (owner.store) {
    const advice = 'Continue it there. If that copy was cut off, copy it again.'
    throw new Refusal('remote_run', `run ${id} was copied to ${owner.target}, and belongs there now. ${advice}`)
  }
  const message =
    owner.target === null
      ? `run ${id} has left this machine. Finish fetching it with "remote fetch ${id}".`
      : `run ${id} belongs to ${owner.target}. Continue it there with "remote resume ${id}", or fetch it with ` +
        `"remote fetch ${id}" once it has stopped.`
  throw new Refusal('remote_run', message)
}

/** The latest settings of a run that is on another machine, with the paths that it had before it left. */
export function localSettings(header: RunEntry, records: readonly JournalRecord[]): Settings {
  const left = records.findLastIndex((record) => record.type === 'handoff' && record.target !== null)
  const before = settingsHistory(header, left < 0 ? records : records.slice(0, left)).at(-1) ?? header
  const latest = settingsHistory(header, records).at(-1) ?? header
  const { flow, workspace, dir, envelope_file } = before
  const model = scriptOf(latest.model ?? '') ? before.model : latest.model
  return { ...latest, flow, workspace, dir, envelope_file, model }
}
