import { buffer } from 'node:stream/consumers'
import { codeOf, messageOf } from '../../errors.js'
import { damaged, parseRecords } from '../../journal.js'
import { checkRecords, type JournalRecord } from '../../run/index.js'
import { delay } from '../../timers.js'
import type { RemoteOptions } from '../options.js'
import { Host } from '../rpc/index.js'
import { readKnownRun, targetOf, type RemoteLocation } from './known-run.js'

const PAUSE_SECONDS = { first: 0.5, longest: 15 }

/** How much of a journal has been read. */
interface Place {
  offset: number
  seq: number
}

/**
 * Yields each of a run's records once, from the first, until the run has stopped. It reconnects to an unreachable host
 * for as long as it takes. With `follow: false` it yields only the records so far, and connects only once.
 */
export async function* followRemote(
  run?: string,
  { follow = true, ...options }: RemoteOptions & { follow?: boolean } = {},
): AsyncGenerator<JournalRecord> {
  const { remote, records } = await readKnownRun(run, options.dir)
  if (!remote) {
    yield* records
    return
  }
  const { signal = new AbortController().signal } = options
  const place = { offset: 0, seq: 0 }
  for (let failures = 0; ; failures++) {
    let host: Host | undefined
    try {
      host = await Host.open(targetOf(remote), options)
      if (failures > 0) options.onNote?.(`${remote.target} answers again.`)
      failures = 0
      yield* recordsFrom(host, remote, follow, place)
      return
    } catch (error) {
      signal.throwIfAborted()
      if (!follow || codeOf(error) !== 'unreachable') throw error
      if (failures === 0) options.onNote?.(`${remote.target} is unreachable, retrying: ${messageOf(error)}`)
    } finally {
      host?.close()
    }
    await backOff(failures, signal)
  }
}

/** Waits before reconnecting to a host, exponentially longer with each failure. */
export function backOff(failures: number, signal: AbortSignal): Promise<void> {
  return delay(Math.min(PAUSE_SECONDS.first * 2 ** failures, PAUSE_SECONDS.longest), signal)
}

export async function* recordsFrom(
  host: Host,
  { runDir, target }: RemoteLocation,
  follows: boolean,
  place: Place = { offset: 0, seq: 0 },
): AsyncGenerator<JournalRecord> {
  const file = `${target}:${runDir.journal}`
  for await (const { reply, bytes } of host.stream('records', { ...runDir.address, offset: place.offset, follows })) {
    const { records, damage } = parseRecords(await buffer(bytes(reply.size)), place.seq)
    yield* checkRecords(records, file)
    if (damage) throw damaged(file, place.seq + records.length + 1, damage)
    place.offset += reply.size
    place.seq += records.length
  }
}
