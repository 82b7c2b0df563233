// The ends that a box writes for a run whose runner cannot.
import { totalSpend } from '../../inspect/index.js'
import { History, LockedJournal, stamp, type EndEntry, type JournalRecord, type WarnEntry } from '../../run/index.js'
import type { Stay } from './stay.js'

/** Says in the journal why no job will go on with a run, unless the run has come to an end of its own. */
export function recordEnd(stay: Stay, reason: string): Promise<void> {
  return LockedJournal.hold(stay.folder, (custody) => {
    const { end } = new History(custody.records)
    if (end && (end.status !== 'interrupted' || end.reason === reason)) return
    custody.append({ ...interruption(stay, custody.records, reason), step: end?.step })
  })
}

/** Writes the end that a runner did not live to write. */
export function recordForcedEnd(stay: Stay, reason: string, graceSeconds: number): Promise<void> {
  return LockedJournal.hold(stay.folder, (custody) => {
    const { records } = custody
    if (new History(records).end) return
    const message = `The runner did not stop within ${graceSeconds} s, and was killed.`
    const warning: WarnEntry = { type: 'warn', code: 'runner_killed', message }
    // With the warning, the time up to now counts.
    custody.append(warning, interruption(stay, [...records, ...stamp([warning], records.length)], reason))
  })
}

function interruption(stay: Stay, records: readonly JournalRecord[], reason: string): EndEntry {
  const { envelope_id } = stay.read().settings
  return { type: 'end', status: 'interrupted', spend: totalSpend(new History(records)), envelope_id, reason }
}
