import { isObject } from '../formats/json.js'
import { readJournalAt, storeFor, type JournalRecord, type StoreOptions } from '../run/index.js'

/**
 * Reads a run's records: from the path of its journal or of its folder, or with options, by its id. It is safe while the run
 * is in progress. Values are as the journal stores them.
 */
export async function readJournal(run: string, options?: StoreOptions): Promise<JournalRecord[]> {
  // `paths.map(readJournal)` passes an index.
  if (!isObject(options)) return readJournalAt(run)
  const store = await storeFor(options)
  const records = await store.read(await store.find(run, { exact: true }))
  // A store may leave long values on disk until they are asked for.
  return records.map((record) => ({ ...record }))
}
