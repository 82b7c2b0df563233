import { setTimeout as sleep } from 'node:timers/promises'
import { isFinal, type JournalRecord } from '../run/index.js'

const POLL_MS = 100

/** Yields what `readMore` finds, again and again, until the run has ended for good. */
export async function* follow(readMore: () => AsyncIterable<JournalRecord[]>): AsyncGenerator<JournalRecord[]> {
  for (; ; await sleep(POLL_MS)) {
    for await (const records of readMore()) {
      yield records
      if (records.some((record) => record.type === 'end' && isFinal(record.status))) return
    }
  }
}
