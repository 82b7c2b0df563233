import { messageOf, StepbookError } from '../../errors.js'
import type { RemoteOptions } from '../options.js'
import { isEnding, type Lambda } from './api.js'
import { money } from './cost.js'
import { forget } from './forget.js'
import { APPEARS_WITHIN_SECONDS } from './launch.js'
import { has, isOverdue, readRental, type Rental } from './rentals.js'
import { isBusy, saveResults } from './results.js'
import { isInstanceOf, marksOf } from './tags.js'
import { statusOf, stillBilling, terminateInstance } from './terminate.js'

export interface EndOptions extends RemoteOptions {
  /** Terminates without bringing runs home first. */
  discard?: boolean
}

/** Why a rental should end now, if it should. Short of the deadline, that is its client's affair while it has one. */
export async function whyDue(lambda: Lambda, rental: Rental): Promise<string | undefined> {
  if (isOverdue(rental)) return 'its deadline has come'
  if (has(rental, 'client')) return undefined
  // The client may have finished since the rental was read.
  if (!rental.isReady) return (await readRental(rental.id)).isReady ? undefined : 'its set-up did not finish'
  if (await isGone(lambda, rental)) return 'its instance is gone'
  return rental.forRun && !(await isBusy(rental)) ? 'its run has stopped' : undefined
}

/**
 * Brings a rental's runs home, terminates its instance and forgets its target. Runs that cannot be saved keep it alive,
 * but not past its deadline. Gives false if no instance was found, and one may yet appear.
 */
export async function endRental(lambda: Lambda, rental: Rental, options: EndOptions = {}): Promise<boolean> {
  if (rental.isReady && !options.discard && !(await isGone(lambda, rental, options.signal))) {
    await saveResults(rental, options).catch((error: unknown) => {
      if (!isOverdue(rental)) throw unsaved(rental, error)
      options.onNote?.(`${messageOf(error)} The deadline has passed, so ${rental.name} ends all the same.`)
    })
  }
  if (!(await release(lambda, rental, options))) return false
  forget(rental)
  return true
}

async function release(lambda: Lambda, { id }: Rental, options: RemoteOptions): Promise<boolean> {
  for (let isFirst = true; ; isFirst = false) {
    const rental = await readRental(id)
    if (rental.hasEnded) return true
    if (rental.launchedAt === undefined) return false

    const mayYetAppear = !rental.hasBooted && Date.now() < rental.launchedAt + APPEARS_WITHIN_SECONDS * 1000
    const instance = rental.instance ?? (await lookUp(lambda, rental, mayYetAppear, options.signal))
    if (instance !== undefined) {
      if (isFirst || !rental.instance) options.onNote?.(`Terminating ${rental.name} (instance ${instance}).`)
      if (await terminateInstance(lambda, { ...rental, instance }, options)) return true
    }
    if (rental.account !== lambda.account.digest) throw otherAccount(rental)
    if (!mayYetAppear) return rental.hasBooted || (isOverdue(rental) && !rental.isProvisioning)
    if (isFirst) options.onNote?.('A launch was sent. Waiting for its instance to appear, to terminate it.')
    await lambda.pause(5, options.signal)
  }
}

async function lookUp(
  lambda: Lambda,
  rental: Rental,
  canWait: boolean,
  signal: AbortSignal | undefined,
): Promise<string | undefined> {
  try {
    return (await lambda.instances(signal)).find((each) => isInstanceOf(rental, each))?.id
  } catch (error) {
    if (canWait) return undefined
    throw stillBilling({ ...rental, instance: marksOf(rental).name }, messageOf(error))
  }
}

/** Whether the instance has ended by other means, as from the console, and has taken its disk with it. */
export async function isGone(lambda: Lambda, { instance, account }: Rental, signal?: AbortSignal): Promise<boolean> {
  const status = instance === undefined ? 'unknown' : await statusOf(lambda, instance, signal)
  if (status === 'absent') return account === lambda.account.digest
  return isEnding(status)
}

function unsaved({ name, instance, usdPerHour, deadline }: Rental, cause: unknown): StepbookError {
  return new StepbookError(
    'unsaved',
    `${messageOf(cause)}\nSo ${name} (instance ${instance}) is still billing ${money(usdPerHour)} an hour, until ` +
      `${deadline} at most. Run "stepbook remote terminate ${name}" to try again, with --discard to do without.`,
    { cause },
  )
}

function otherAccount({ name, instance = 'unknown', usdPerHour }: Rental): StepbookError {
  return new StepbookError(
    'other_account',
    `${name} (instance ${instance}, ${money(usdPerHour)} an hour) was rented with another LAMBDA_API_KEY, and this ` +
      `one does not see it. Use that key. If the console shows it gone, run "stepbook remote remove ${name} --force".`,
  )
}
