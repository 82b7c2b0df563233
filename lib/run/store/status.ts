import fs from 'node:fs'
import { codeOf, Refusal } from '../../errors.js'
import { readBytes } from '../../journal.js'
import { ownerElsewhere, type EndStatus, type JournalRecord } from '../state/index.js'
import { journalOf, runFolder, runIds } from './layout.js'
import { holderOf } from './lock.js'
import { readFailure, readLazily } from './read.js'

/** How a run ended, or else where it stands. */
export type Status = EndStatus | 'running' | 'crashed' | 'remote'

/** A run's status is stored nowhere: it follows from its records and its lock. */
export function statusOf(records: readonly JournalRecord[], folder: string): Status {
  if (ownerElsewhere(records, folder)) return 'remote'
  const last = records.findLast(({ type }) => type === 'end' || type === 'resume')
  if (last?.type === 'end') return last.status
  return holderOf(folder) ? 'running' : 'crashed'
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

/** The run that `resume` means when it names none. */
export async function newestUnfinished(dir: string): Promise<string> {
  const ids = newestFirst(dir)
  for (const id of ids) {
    const folder = runFolder(dir, id)
    if (statusOf(await readLazily(folder), folder) !== 'completed') return id
  }
  const why = ids.length > 0 ? `every run there has completed. The newest is ${ids[0]}.` : 'it holds no runs.'
  throw new Refusal('no_such_run', `there is no unfinished run to resume in ${dir}: ${why}`)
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
