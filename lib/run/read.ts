import { stat } from 'node:fs/promises'
import path from 'node:path'
import { codeOf, Refusal } from '../errors.js'
import { isObject } from '../formats/json.js'
import { damaged, readRecords, type Stamped } from '../journal.js'
import { FORMAT_VERSION, JOURNAL_FILE, type JournalRecord, type Recorded, type RunEntry } from './records.js'

/**
 * Reads a run's records, from the path of its journal or of its folder. It is safe while the run is going. Values are
 * as the journal stores them.
 */
export async function readJournal(journalOrFolder: string): Promise<JournalRecord[]> {
  try {
    const isFolder = (await stat(journalOrFolder)).isDirectory()
    const file = isFolder ? path.join(journalOrFolder, JOURNAL_FILE) : journalOrFolder
    return checkRecords(await readRecords(file), file)
  } catch (error) {
    if (codeOf(error) !== 'ENOENT') throw error
    throw new Refusal('no_such_run', `${journalOrFolder}: there is no journal here.`, { cause: error })
  }
}

const NEEDED_FIELDS = new Map<string, Record<string, 'string' | 'number' | 'object'>>([
  ['run', { v: 'number', id: 'string', flow: 'string', workspace: 'string', envelope: 'object' }],
  ['start', { id: 'string' }],
  ['attempt', { id: 'string', spend: 'object' }],
  ['step', { id: 'string', name: 'string', spend: 'object' }],
  ['fork', { seconds: 'number', once: 'object' }],
  ['handoff', { transfer: 'string', dir: 'string' }],
  ['end', { status: 'string', spend: 'object' }],
])

/** Refuses a newer format, and any record that lacks what replay relies on. */
export function checkRecords(records: Stamped[], file: string): JournalRecord[] {
  const version = isObject(records[0]) ? records[0].v : undefined
  if (typeof version === 'number' && version > FORMAT_VERSION) {
    throw new Refusal(
      'newer_format',
      `${file}: line 1 says format version ${version}, which is newer than the ${FORMAT_VERSION} that this ` +
        'Stepbook reads. The file was not changed. Upgrade Stepbook.',
    )
  }
  return records.filter((record): record is JournalRecord => {
    const flaw = isObject(record) && flawOf(record)
    if (flaw) throw damaged(file, record.seq, flaw)
    return true
  })
}

/** The first record, without which the others are of no use. */
export function headerIn([first]: readonly JournalRecord[], file: string): Recorded<RunEntry> {
  if (first?.type !== 'run') throw damaged(file, 1, 'the run record is missing or torn')
  return first
}

function flawOf(record: Stamped & Record<string, unknown>): string | undefined {
  if ((record.seq === 1) !== (record.type === 'run')) return 'a journal has one run record, on its first line'
  if (record.type === 'step' && 'output' in record === 'error' in record) return 'a step has an output or an error'
  const needed = NEEDED_FIELDS.get(record.type)
  for (const field in needed) {
    if (typeof record[field] !== needed[field] || record[field] === null) return `it has no valid "${field}"`
  }
  return undefined
}
