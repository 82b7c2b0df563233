import { setTimeout as sleep } from 'node:timers/promises'
import type { JournalReader } from '../journal.js'
import { isFinal, recordsOf, type JournalRecord } from '../run/index.js'

const POLL_MS = 100

/** Yields a journal's records in batches as they are committed, each once, until the run has ended for good. */
export async function* follow(reader: JournalReader): AsyncGenerator<JournalRecord[]> {
  for (; ; await sleep(POLL_MS)) {
    for await (const records of recordsOf(reader)) {
      yield records
      if (records.some((record) => record.type === 'end' && isFinal(record.status))) return
    }
  }
}
