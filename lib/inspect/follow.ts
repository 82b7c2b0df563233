import fs from 'node:fs'
import { buffer } from 'node:stream/consumers'
import { setTimeout as sleep } from 'node:timers/promises'
import { damaged } from '../journal.js'
import { parseRecords } from '../journal/parse.js'
import { checkRecords } from '../run/read.js'
import type { JournalRecord } from '../run/records.js'

const POLL_MS = 100

/**
 * Yields a journal's records in batches as they are committed, each once, until the run has completed. The file is
 * opened anew each time, since a resume replaces it with one that begins the same.
 */
export async function* follow(file: string): AsyncGenerator<JournalRecord[]> {
  for (let [start, seq] = [0, 0]; ; await sleep(POLL_MS)) {
    if (fs.statSync(file).size <= start) continue
    const bytes = await buffer(fs.createReadStream(file, { start }))
    const parsed = parseRecords(bytes.subarray(0, bytes.lastIndexOf('\n') + 1), seq)
    const records = checkRecords(parsed.records, file)
    yield records
    start += parsed.length
    seq += records.length
    if (parsed.damage) throw damaged(file, seq + 1, parsed.damage)
    if (records.some((record) => record.type === 'end' && record.status === 'completed')) return
  }
}
