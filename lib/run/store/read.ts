import fs from 'node:fs'
import { codeOf, messageOf, Refusal } from '../../errors.js'
import { isObject } from '../../formats/json.js'
import { adviceFor, damaged, firstRecordOf, JournalReader, lastRecordOf, type Stamped } from '../../journal.js'
import { NEWEST_FORMAT, type JournalRecord, type Recorded, type RunEntry } from '../state/index.js'
import { journalOf } from './layout.js'

/** A journal that is no longer than this is always read whole. */
const SHORT_BYTES = 8192

/** Reads a run's records, from the path of its journal or of its folder. It is safe while the run is in progress. */
export function readJournalAt(journalOrFolder: string): Promise<JournalRecord[]> {
  return collect(journalOrFolder, false)
}

/** `readJournalAt`, with long values left on disk until they are asked for. */
export function readLazily(journalOrFolder: string): Promise<JournalRecord[]> {
  return collect(journalOrFolder, true)
}

async function collect(journalOrFolder: string, lazy: boolean): Promise<JournalRecord[]> {
  const batches: JournalRecord[][] = []
  for await (const batch of recordsOf(readerOf(journalOrFolder, lazy))) batches.push(batch)
  return batches.flat()
}

/** A reader for a journal, given its path or its folder's. */
export function readerOf(journalOrFolder: string, lazy = false): JournalReader {
  try {
    const isFolder = fs.statSync(journalOrFolder).isDirectory()
    return new JournalReader(isFolder ? journalOf(journalOrFolder) : journalOrFolder, { lazy })
  } catch (error) {
    throw readFailure(journalOrFolder, error)
  }
}

/** The records that a reader has yet to read, checked, in batches. Throws when it comes to a damaged line. */
export async function* recordsOf(reader: JournalReader): AsyncGenerator<JournalRecord[]> {
  try {
    for await (const batch of reader.batches()) yield checkRecords(batch, reader.file)
  } catch (error) {
    throw readFailure(reader.file, error)
  }
  reader.assertUndamaged()
}

/** All of them at once, for a caller that cannot wait. */
export function recordsOfSync(reader: JournalReader): JournalRecord[] {
  const records = checkRecords([...reader.batchesSync()].flat(), reader.file)
  reader.assertUndamaged()
  return records
}

/** The first and the last record if the last is an `end` that makes the others needless, and otherwise all of them. */
export function readOutline(folder: string): JournalRecord[] {
  const file = journalOf(folder)
  try {
    const last = fs.statSync(file).size > SHORT_BYTES ? lastRecordOf(file) : undefined
    const first = last?.type === 'end' ? firstRecordOf(file) : undefined
    const ends = first && last ? checkRecords([first, last], file) : []
    const records = isOutline(ends) ? ends : recordsOfSync(readerOf(file, true))
    headerIn(records, file)
    return records
  } catch (error) {
    throw readFailure(file, error)
  }
}

/** Whether a first and a last record tell how a run stands: it has ended, under the envelope that it began with. */
export function isOutline([first, last]: readonly JournalRecord[]): boolean {
  return last?.type === 'end' && first?.envelope_id === last.envelope_id
}

/** Puts a failure of the system in the user's terms. Any other error is returned as it is. */
export function readFailure(file: string, cause: unknown): unknown {
  if (!isObject(cause) || !('syscall' in cause)) return cause
  if (codeOf(cause) === 'ENOENT') return new Refusal('no_such_run', `${file}: there is no journal here.`, { cause })
  return new Refusal('read_failed', `cannot read ${file}: ${messageOf(cause)}. ${adviceFor(cause)}.`, { cause })
}

const NEEDED_FIELDS = new Map<string, Record<string, 'string' | 'number' | 'object'>>([
  ['run', { v: 'number', id: 'string', flow: 'string', workspace: 'string', envelope: 'object' }],
  ['start', { id: 'string' }],
  ['attempt', { id: 'string', spend: 'object' }],
  ['charge', { id: 'string', spend: 'object' }],
  ['step', { id: 'string', name: 'string', spend: 'object' }],
  ['fork', { seconds: 'number', once: 'object' }],
  ['handoff', { transfer: 'string', dir: 'string' }],
  ['clock', { seconds: 'number' }],
  ['end', { status: 'string', spend: 'object' }],
])

/** Refuses a newer format, and any record that lacks what replay relies on. */
export function checkRecords(records: Stamped[], file: string): JournalRecord[] {
  const version = isObject(records[0]) && records[0].seq === 1 ? records[0].v : undefined
  if (typeof version === 'number' && version > NEWEST_FORMAT) {
    throw new Refusal(
      'newer_format',
      `${file}: line 1 says format version ${version}, which is newer than the ${NEWEST_FORMAT} that this ` +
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
