// What a rented machine means for a run that is handed to it: a charge against `max_usd`, and an earlier deadline.
import path from 'node:path'
import { loadEnvelope } from '../../envelope.js'
import { Refusal } from '../../errors.js'
import { History, type Handoff, type HandoffEntry } from '../../run/index.js'
import type { Departure, Leaving } from '../departure.js'
import type { RemoteOptions } from '../options.js'
import type { Target } from '../targets.js'
import { costOf, HOUR_MS, money } from './cost.js'
import { addGuest, closingTime, endTime, readRental, type Rental } from './rentals.js'

export type Booking = Pick<HandoffEntry, 'rental' | 'usd'>

export interface Boarding extends RemoteOptions {
  /** The run's folder. */
  folder: string
  /** The longest that the run may go on. */
  seconds: number
  /** What the run may still spend, if its envelope has `max_usd`. */
  usdLeft?: number
}

/** What a run that is about to leave may still spend, if its envelope has `max_usd`. */
export async function usdLeftFor(
  { isNew, settings, records }: Departure,
  { envelope }: Leaving,
): Promise<number | undefined> {
  const { max_usd } = (isNew || envelope === undefined ? settings : await loadEnvelope(envelope)).envelope
  return max_usd === undefined ? undefined : Math.max(max_usd - (new History(records).root.spent.usd ?? 0), 0)
}

/** Books a run onto a target that is rented, and gives what its `handoff` record is to say of that. */
export async function board({ rental: id }: Target, { folder, seconds, usdLeft, onNote }: Boarding): Promise<Booking> {
  if (id === undefined) return {}
  const rental = await readRental(id)
  const now = Date.now()
  if (now >= closingTime(rental)) throw closing(rental)

  let usd: number | undefined
  if (usdLeft !== undefined) {
    const from = rental.forRun ? Date.parse(rental.since) : now
    usd = costOf(rental.usdPerHour, Math.min(Date.parse(rental.deadline), now + seconds * 1000) - from)
    assertFits(usd, rental.usdPerHour, usdLeft)
    onNote?.(
      `The machine is charged as ${money(usd)} until the run comes home, leaving ${money(usdLeft - usd)} of max_usd.`,
    )
  }
  addGuest(rental, { dir: path.resolve(folder, '../..'), id: path.basename(folder) })
  return { rental: id, usd }
}

export function assertFits(usd: number, usdPerHour: number, usdLeft = Infinity): void {
  if (usd <= usdLeft + 1e-9) return
  // Tenths of an hour are whole minutes, so this many are sure to fit.
  const hours = Math.floor((10 * Math.floor(usdLeft * 100 + 1e-6)) / Math.round(usdPerHour * 100)) / 10
  const advice = hours > 0 ? `--max-hours ${hours} is the most that fits, with nothing for models` : 'No rental fits'
  throw new Refusal(
    'usd_cap',
    `at ${money(usdPerHour)} an hour the machine can cost ${money(usd)}, and max_usd leaves ${money(usdLeft)}. ` +
      `${advice}. Or raise max_usd.`,
  )
}

/** How long a run may go on from now: no later than its machine's closing time, or than it has been charged for. */
export async function secondsAllowed(handoff: Handoff, seconds: number): Promise<number> {
  if (handoff.rental === undefined) return seconds
  const rental = await readRental(handoff.rental)
  const now = Date.now()
  if (now >= closingTime(rental)) throw closing(rental)
  const paidUntil = handoff.usd ? chargedFrom(rental, handoff) + (handoff.usd / rental.usdPerHour) * HOUR_MS : Infinity
  if (now < paidUntil) return Math.min(seconds, (Math.min(closingTime(rental), paidUntil) - now) / 1000)
  throw new Refusal('usd_cap', `this run's time on ${rental.name} is used up. Fetch it, and hand it off again.`)
}

/** What a run that comes home now gets back of its charge, as a negative amount. */
export async function refundOf(handoff: Handoff): Promise<number | undefined> {
  const { rental: id, usd } = handoff
  // On a computer that has no record of the rental, the charge stands.
  const rental = id !== undefined && usd ? await readRental(id).catch(() => undefined) : undefined
  if (!rental || !usd) return undefined
  const used = costOf(rental.usdPerHour, (endTime(rental) ?? Date.now()) - chargedFrom(rental, handoff))
  return used < usd ? Math.round((used - usd) * 100) / 100 : undefined
}

/** A machine that was rented for a run is that run's from the start. */
function chargedFrom({ forRun, since }: Rental, { at }: Handoff): number {
  return Date.parse(forRun ? since : at)
}

function closing({ name, deadline }: Rental): Refusal {
  return new Refusal('rental_over', `${name} ends at ${deadline}, too soon for a run to start. Rent another machine.`)
}
