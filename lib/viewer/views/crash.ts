import fs from 'node:fs'
import type { LiveRun } from '../../inspect/index.js'
import type { PastStep } from '../../run/index.js'
import { logFileOf } from './log.js'

/** A command's log is created just after its `start` record. One that is newer is a copy, whose times say nothing. */
const CREATION_MS = 60_000

/** For how many seconds after its last record a crashed process is known to have lived, by the logs that it wrote. */
export function unrecordedSeconds({ status, history, records, folder }: LiveRun): number {
  if (status !== 'crashed') return 0
  const lastRecord = Date.parse(records.at(-1)?.at ?? '')
  let lastWrite = lastRecord
  for (const step of history.root.descendants(wasInFlight)) {
    const log = wasInFlight(step) && (step.kind === 'exec' || step.kind === 'tool') && logFileOf(folder, step.id)
    const stats = log ? fs.statSync(log) : undefined
    if (stats && stats.birthtimeMs <= lastRecord + CREATION_MS) lastWrite = Math.max(lastWrite, stats.mtimeMs)
  }
  return (lastWrite - lastRecord) / 1000
}

/** Whether a step of a crashed run was still wanted, and unfinished, at the crash. */
export function wasInFlight({ result, cutOff, optional, hasLost, isDropped }: PastStep): boolean {
  return cutOff && !result && !optional && !hasLost && !isDropped
}
