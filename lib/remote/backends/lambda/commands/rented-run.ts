import { codeOf, messageOf, StepbookError } from '../../../../errors.js'
import type { HostOptions, JournalRecord } from '../../../../run/index.js'
import {
  followRemote,
  HANDOFF_OPTIONS,
  handOffRun,
  localStatusOf,
  readKnownRun,
  secondsOf,
  type HandOffOptions,
  type RemoteStatus,
} from '../../../commands/index.js'
import { assertKnownOptions } from '../../../options.js'
import type { Lambda } from '../api.js'
import { assertFits } from '../backend.js'
import { hasEnded, stopRunsAt, type Rental } from '../rentals.js'
import { endRental, isGone } from './end.js'
import { isBusy } from './results.js'
import { abandon, quote, rent, SPAWN_OPTIONS, type Lease, type SpawnOptions } from './spawn.js'

const POLL_SECONDS = 30

export interface RentedRunOptions extends Omit<HandOffOptions, 'target'>, Omit<SpawnOptions, 'maxHours'> {
  /** Called once the run has started, and then with each of its records. */
  onStart?: (status: RemoteStatus) => void
  onRecord?: (record: JournalRecord) => void
  /** Aborting this stops the run, fetches it and terminates the machine. */
  signal?: AbortSignal
}

/** Rents a machine for a run, and resolves once the run has stopped and been fetched, and the machine has ended. */
export async function runOnRental(options: RentedRunOptions): Promise<RemoteStatus> {
  assertKnownOptions('runOnRental', options, { ...HANDOFF_OPTIONS, ...SPAWN_OPTIONS, onStart: true, onRecord: true })
  return runRented(options)
}

export async function runRented(options: RentedRunOptions, hostOptions?: HostOptions): Promise<RemoteStatus> {
  const request = { ...options, maxHours: secondsOf(options) / 3600 }
  const { signal, ...uninterruptible } = options
  const rented: { lease?: Lease } = {}
  const target: HandOffOptions['target'] = async ({ usdLeft }) => {
    const offer = await quote(request)
    assertFits(offer.usd, offer.usdPerHour, usdLeft)
    rented.lease = await rent(offer, request, true)
    return offer.name
  }
  try {
    const started = await handOffRun({ ...options, target }, hostOptions).catch(async (error: unknown) => {
      const { lambda, rental } = rented.lease ?? {}
      if (!lambda || !rental) throw error
      const why = signal?.aborted ? new StepbookError('interrupted', 'the handoff was interrupted.') : error
      throw await abandon(lambda, rental.id, why, uninterruptible)
    })
    if (!rented.lease) return started
    const { lambda, rental } = rented.lease
    options.onStart?.(started)
    await followUntilOver(started.id, lambda, rental, options)
    await endWithRetries(lambda, rental, options)
    return await statusAfter(started.id, rental, uninterruptible)
  } finally {
    rented.lease?.release()
  }
}

/** Returns when the run stops, its time is up, its machine is gone, or the signal aborts. */
async function followUntilOver(id: string, lambda: Lambda, rental: Rental, options: RentedRunOptions): Promise<void> {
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
    Date.now() >= stopRunsAt(rental) ||
    hasEnded(rental.id) ||
    (await isGone(lambda, rental, signal)) ||
    (!isFollowed && !(await isBusy(rental)))

  const following = follow()
  do await lambda.pause(POLL_SECONDS, signal).catch(() => undefined)
  while (!(await isOver()))
  over.abort()
  await following
}

/** An unreachable machine is retried until its deadline. Any other failure is left to the watchdog. */
async function endWithRetries(lambda: Lambda, rental: Rental, { signal, ...options }: RentedRunOptions): Promise<void> {
  for (;;) {
    try {
      await endRental(lambda, rental, options)
      return
    } catch (error) {
      const isUnreachable = error instanceof Error && codeOf(error.cause) === 'unreachable'
      if (!isUnreachable || signal?.aborted) throw error
      options.onNote?.(`${rental.name} is unreachable, retrying.`)
      await lambda.pause(POLL_SECONDS, signal).catch(() => undefined)
    }
  }
}

async function statusAfter(id: string, { name }: Rental, options: RentedRunOptions): Promise<RemoteStatus> {
  const known = await readKnownRun(id, options.dir)
  if (!known.remote) return localStatusOf(known)
  throw new StepbookError(
    'run_lost',
    `${name} ended before run ${id} could be fetched, and is no longer billing. Take the run from its mirror ` +
      `or its last copy with "remote fetch ${id} --override REASON".`,
  )
}
