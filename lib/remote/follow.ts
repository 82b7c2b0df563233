import { buffer } from 'node:stream/consumers'
import { codeOf, messageOf } from '../errors.js'
import { damaged } from '../journal.js'
import { parseRecords } from '../journal/parse.js'
import { checkRecords, type JournalRecord } from '../run/index.js'
import { delay } from '../timers.js'
import { machineOf, readKnown, type Away } from './away.js'
import { Box } from './box/client.js'
import type { RemoteOptions } from './options.js'

const PAUSE_SECONDS = { first: 0.5, longest: 15 }

/** How much of a journal has been read. */
interface Place {
  offset: number
  seq: number
}

/**
 * Yields each of a run's records once, from its first, until the run has stopped. A machine that does not answer is
 * called again for as long as it takes. With `follow: false` it gives only the records so far, and calls only once.
 */
export async function* followRemote(
  run?: string,
  { follow = true, ...options }: RemoteOptions & { follow?: boolean } = {},
): AsyncGenerator<JournalRecord> {
  const { away, records } = await readKnown(run, options.dir)
  if (!away) {
    yield* records
    return
  }
  const { signal = new AbortController().signal } = options
  const place = { offset: 0, seq: 0 }
  for (let failures = 0; ; failures++) {
    let box: Box | undefined
    try {
      box = await Box.open(machineOf(away), options)
      if (failures > 0) options.onNote?.(`${away.target} answers again.`)
      failures = 0
      yield* recordsFrom(box, away, follow, place)
      return
    } catch (error) {
      signal.throwIfAborted()
      if (!follow || codeOf(error) !== 'unreachable') throw error
      if (failures === 0) options.onNote?.(`${away.target} is unreachable, retrying: ${messageOf(error)}`)
    } finally {
      box?.close()
    }
    await pauseBeforeCalling(failures, signal)
  }
}

/** Waits to call a machine again, the longer the more often it has not answered. */
export function pauseBeforeCalling(failures: number, signal: AbortSignal): Promise<void> {
  return delay(Math.min(PAUSE_SECONDS.first * 2 ** failures, PAUSE_SECONDS.longest), signal)
}

export async function* recordsFrom(
  box: Box,
  { stay, target }: Away,
  follows: boolean,
  place: Place = { offset: 0, seq: 0 },
): AsyncGenerator<JournalRecord> {
  const file = `${target}:${stay.journal}`
  for await (const { reply, bytes } of box.converse('records', { ...stay.address, offset: place.offset, follows })) {
    const { records, damage } = parseRecords(await buffer(bytes(reply.size)), place.seq)
    yield* checkRecords(records, file)
    if (damage) throw damaged(file, place.seq + records.length + 1, damage)
    place.offset += reply.size
    place.seq += records.length
  }
}
