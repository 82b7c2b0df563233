import { codeOf, messageOf, StepbookError } from '../../errors.js'
import type { HostOptions, JournalRecord } from '../../run/index.js'
import { readKnown } from '../away.js'
import { followRemote } from '../follow.js'
import { handOffRun, type HandOffOptions } from '../hand-off.js'
import { assertKnown, LEAVING } from '../known-options.js'
import { secondsOf } from '../launch.js'
import { statusAtHome, type RemoteStatus } from '../status.js'
import type { Lambda } from './api.js'
import { assertFits } from './charges.js'
import { endRental, isGone } from './end.js'
import { closingTime, hasEnded, type Rental } from './rentals.js'
import { isBusy } from './results.js'
import { abandon, quote, rent, RENTING, type Lease, type SpawnOptions } from './spawn.js'

const LOOK_SECONDS = 30

export interface RentedRunOptions extends Omit<HandOffOptions, 'target'>, Omit<SpawnOptions, 'maxHours'> {
  /** Is told once the run is going, and then of each of its records. */
  onStart?: (status: RemoteStatus) => void
  onRecord?: (record: JournalRecord) => void
  /** Aborting this stops the run, brings it home and terminates the machine. */
  signal?: AbortSignal
}

/** Rents a machine for a run, and resolves once the run has stopped and come home and the machine has ended. */
export async function runOnRental(options: RentedRunOptions): Promise<RemoteStatus> {
  assertKnown('runOnRental', options, { ...LEAVING, ...RENTING, onStart: true, onRecord: true })
  return runRented(options)
}

export async function runRented(options: RentedRunOptions, terminal?: HostOptions): Promise<RemoteStatus> {
  const order = { ...options, maxHours: secondsOf(options) / 3600 }
  const { signal, ...toTheEnd } = options
  const rented: { lease?: Lease } = {}
  const target: HandOffOptions['target'] = async ({ usdLeft }) => {
    const offer = await quote(order)
    assertFits(offer.usd, offer.usdPerHour, usdLeft)
    rented.lease = await rent(offer, order, true)
    return offer.name
  }
  try {
    const started = await handOffRun({ ...options, target }, terminal).catch(async (error: unknown) => {
      const { lambda, rental } = rented.lease ?? {}
      if (!lambda || !rental) throw error
      const why = signal?.aborted ? new StepbookError('interrupted', 'the handoff was interrupted.') : error
      throw await abandon(lambda, rental.id, why, toTheEnd)
    })
    if (!rented.lease) return started
    const { lambda, rental } = rented.lease
    options.onStart?.(started)
    await stayWith(started.id, lambda, rental, options)
    await windUp(lambda, rental, options)
    return await statusAfter(started.id, rental, toTheEnd)
  } finally {
    rented.lease?.leave()
  }
}

/** Returns when the run stops, its time is up, its machine is gone, or the signal aborts. */
async function stayWith(id: string, lambda: Lambda, rental: Rental, options: RentedRunOptions): Promise<void> {
  const over = new AbortController()
  const signal = AbortSignal.any([over.signal, ...(options.signal ? [options.signal] : [])])
  let isFollowed = true
  const follow = async (): Promise<void> => {
    try {
      for await (const record of followRemote(id, { ...options, signal })) options.onRecord?.(record)
      over.abort()
    } catch (error) {
      // That is no reason to stop the run.
      if (!signal.aborted) options.onNote?.(`The run can no longer be followed: ${messageOf(error)}`)
      isFollowed = false
    }
  }
  const isOver = async (): Promise<boolean> =>
    signal.aborted ||
    Date.now() >= closingTime(rental) ||
    hasEnded(rental.id) ||
    (await isGone(lambda, rental, signal)) ||
    (!isFollowed && !(await isBusy(rental)))

  const following = follow()
  do await lambda.pause(LOOK_SECONDS, signal).catch(() => undefined)
  while (!(await isOver()))
  over.abort()
  await following
}

/** A machine that does not answer is called until its deadline. Any other failure is left to the watchdog. */
async function windUp(lambda: Lambda, rental: Rental, { signal, ...options }: RentedRunOptions): Promise<void> {
  for (;;) {
    try {
      await endRental(lambda, rental, options)
      return
    } catch (error) {
      const isUnreachable = error instanceof Error && codeOf(error.cause) === 'unreachable'
      if (!isUnreachable || signal?.aborted) throw error
      options.onNote?.(`${rental.name} is unreachable, retrying.`)
      await lambda.pause(LOOK_SECONDS, signal).catch(() => undefined)
    }
  }
}

async function statusAfter(id: string, { name }: Rental, options: RentedRunOptions): Promise<RemoteStatus> {
  const known = await readKnown(id, options.dir)
  if (!known.away) return statusAtHome(known)
  throw new StepbookError(
    'run_lost',
    `${name} ended before run ${id} could be brought home, and is no longer billing. Take the run from its mirror ` +
      `or its last copy with "remote fetch ${id} --override REASON".`,
  )
}
