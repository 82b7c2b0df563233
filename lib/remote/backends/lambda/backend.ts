// What a rented machine means for a run that is handed to it: a charge against `max_usd`, and an earlier deadline.
import path from 'node:path'
import { z } from 'zod'
import { Refusal } from '../../../errors.js'
import { dirOf, type Handoff } from '../../../run/index.js'
import type { Backend, Charge, ChargeRequest } from '../backend.js'
import { costOf, HOUR_MS, money } from './cost.js'
import { addHostedRun, endTime, readRental, stopRunsAt, type Rental } from './rentals.js'

export const rentalIdSchema = z.string().regex(/^\w[\w-]*$/, "give a rental's id")

export const lambdaBackend: Backend<{ rental?: string }> = {
  billingOf({ rental: id }) {
    if (id === undefined) return undefined
    return {
      charge: (request) => charge(id, request),
      secondsAllowed: (handoff, seconds) => secondsAllowed(id, handoff, seconds),
      refund: (handoff) => refund(id, handoff),
    }
  },
}

/** Charges a run for the rental, and records it as hosted there, so that it is fetched before the machine ends. */
async function charge(id: string, { folder, seconds, usdLeft, onNote }: ChargeRequest): Promise<Charge> {
  const rental = await readRental(id)
  const now = Date.now()
  if (now >= stopRunsAt(rental)) throw tooLateToStart(rental)

  let usd: number | undefined
  if (usdLeft !== undefined) {
    const from = rental.forRun ? Date.parse(rental.since) : now
    usd = costOf(rental.usdPerHour, Math.min(Date.parse(rental.deadline), now + seconds * 1000) - from)
    assertFits(usd, rental.usdPerHour, usdLeft)
    onNote?.(
      `The machine is charged as ${money(usd)} until the run is fetched, leaving ${money(usdLeft - usd)} of max_usd.`,
    )
  }
  addHostedRun(rental, { dir: dirOf(folder), id: path.basename(folder) })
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

/** How long a run may continue from now: until its machine stops all runs, or for as long as it has been charged. */
async function secondsAllowed(id: string, handoff: Handoff, seconds: number): Promise<number> {
  const rental = await readRental(id)
  const now = Date.now()
  if (now >= stopRunsAt(rental)) throw tooLateToStart(rental)
  const paidUntil = handoff.usd ? chargedFrom(rental, handoff) + (handoff.usd / rental.usdPerHour) * HOUR_MS : Infinity
  if (now < paidUntil) return Math.min(seconds, (Math.min(stopRunsAt(rental), paidUntil) - now) / 1000)
  throw new Refusal('usd_cap', `this run's time on ${rental.name} is used up. Fetch it, and hand it off again.`)
}

/** The unused part of a run's charge, as a negative amount. */
async function refund(id: string, handoff: Handoff): Promise<number | undefined> {
  const { usd } = handoff
  // On a computer that has no record of the rental, the charge stands.
  const rental = usd ? await readRental(id).catch(() => undefined) : undefined
  if (!rental || !usd) return undefined
  const used = costOf(rental.usdPerHour, (endTime(rental) ?? Date.now()) - chargedFrom(rental, handoff))
  return used < usd ? Math.round((used - usd) * 100) / 100 : undefined
}

/** A run pays from the start for a machine that was rented for it. */
function chargedFrom({ forRun, since }: Rental, { at }: Handoff): number {
  return Date.parse(forRun ? since : at)
}

function tooLateToStart({ name, deadline }: Rental): Refusal {
  return new Refusal('rental_over', `${name} ends at ${deadline}, too soon for a run to start. Rent another machine.`)
}
