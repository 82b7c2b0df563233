import fs from 'node:fs'
import path from 'node:path'
import { codeOf } from '../../errors.js'
import { readBytes } from '../../journal.js'
import { statsOf } from '../../paths.js'
import type { JournalRecord } from '../state/index.js'
import { journalOf, linkLatest, runFolder, runIds } from './layout.js'
import { holderOf } from './lock.js'
import { ownerElsewhere } from './ownership.js'
import { readFailure } from './read.js'
import type { Status } from './run-store.js'

export const STATUSES: readonly Status[] = [
  'running',
  'waiting',
  'completed',
  'failed',
  'aborted',
  'interrupted',
  'cancelled',
  'crashed',
  'remote',
]

/** A run's status is stored nowhere: it follows from its records and its lock. */
export function statusOf(records: readonly JournalRecord[], folder: string): Status {
  const status = statusFrom(records, folder, false)
  return status === 'crashed' && holderOf(folder) ? 'running' : status
}

/** The same, for a caller that knows whether the lock is held. */
export function statusFrom(records: readonly JournalRecord[], folder: string, isHeld: boolean): Status {
  if (ownerElsewhere(records, folder)) return 'remote'
  const last = records.findLast(({ type }) => type === 'end' || type === 'resume')
  if (last?.type === 'end') return last.status
  return isHeld ? 'running' : 'crashed'
}

/** The ids of the runs that can be read, the one that started last first. */
export function newestFirst(dir: string): string[] {
  return runIds(dir)
    .flatMap((id) => {
      const at = startOf(journalOf(runFolder(dir, id)))
      return at === undefined ? [] : { id, at }
    })
    .sort((a, b) => b.at - a.at)
    .map(({ id }) => id)
}

/** If the run that `latest` leads to is gone, points it at the newest that is left. */
export function relinkLatest(dir: string): void {
  const link = path.join(dir, 'latest')
  if (!statsOf(link) || fs.existsSync(link)) return
  const [newest] = newestFirst(dir)
  if (newest === undefined) fs.unlinkSync(link)
  else linkLatest(dir, newest)
}

/** Reads only the head of the first line, so that many runs, or a damaged one, cost little. */
function startOf(journal: string): number | undefined {
  try {
    const head = readBytes(journal, 0, 128).toString()
    return Date.parse(/"at": ?"([^"]+)"/.exec(head)?.[1] ?? '') || fs.statSync(journal).mtimeMs
  } catch (error) {
    // Another user's run, such as one that was made under sudo.
    if (codeOf(error) === 'EACCES') return undefined
    throw readFailure(journal, error)
  }
}
