import { codeOf, messageOf, Refusal, StepbookError } from '../../../../errors.js'
import type { RemoteOptions } from '../../../options.js'
import { listTargets, removeTarget } from '../../../targets.js'
import { isEnding, type Lambda } from '../api.js'
import { money } from '../cost.js'
import { APPEARS_WITHIN_SECONDS } from '../launch.js'
import { isOverdue, isRoleFilled, markEnded, openRentals, readRental, type Rental } from '../rentals.js'
import { isInstanceOf, launchLabelsOf } from '../tags.js'
import { statusOf, stillBilling, terminateInstance } from '../terminate.js'
import { fetchHostedRuns, isBusy } from './results.js'

export interface EndOptions extends RemoteOptions {
  /** Terminates without fetching its runs first. */
  discard?: boolean
}

/** Why a rental should end now, if it should. Before the deadline, a client that is still alive decides that. */
export async function whyDue(lambda: Lambda, rental: Rental): Promise<string | undefined> {
  if (isOverdue(rental)) return 'its deadline has come'
  if (isRoleFilled(rental, 'client')) return undefined
  // The client may have finished since the rental was read.
  if (!rental.isReady) return (await readRental(rental.id)).isReady ? undefined : 'its set-up did not finish'
  if (await isGone(lambda, rental)) return 'its instance is gone'
  return rental.forRun && !(await isBusy(rental)) ? 'its run has stopped' : undefined
}

/**
 * Fetches a rental's runs, terminates its instance and forgets its target. Runs that cannot be fetched keep it alive,
 * but not past its deadline. Returns false if no instance was found, and one may still appear.
 */
export async function endRental(lambda: Lambda, rental: Rental, options: EndOptions = {}): Promise<boolean> {
  if (rental.isReady && !options.discard && !(await isGone(lambda, rental, options.signal))) {
    await fetchHostedRuns(rental, options).catch((error: unknown) => {
      if (!isOverdue(rental)) throw unsaved(rental, error)
      options.onNote?.(`${messageOf(error)} The deadline has passed, so ${rental.name} ends all the same.`)
    })
  }
  if (!(await terminateRental(lambda, rental, options))) return false
  forget(rental)
  return true
}

async function terminateRental(lambda: Lambda, { id }: Rental, options: RemoteOptions): Promise<boolean> {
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
    throw stillBilling({ ...rental, instance: launchLabelsOf(rental).name }, messageOf(error))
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

/** Marks a rental as ended, which also ends its watchdog. Its target is removed, since its address will be reused. */
function forget(rental: Rental): void {
  const target = listTargets().find((each) => each.rental === rental.id)
  try {
    if (target) removeTarget(target.name)
  } catch (error) {
    // Another process may be ending the same rental.
    if (codeOf(error) !== 'ENOENT' && codeOf(error) !== 'unknown_target') throw error
  }
  markEnded(rental)
}

/** Forgets a machine that may be billing, but only by force. Returns whether this is the name of one. */
export async function forgetRental(name: string, force: boolean, note: (message: string) => void): Promise<boolean> {
  const rental = (await openRentals()).find((each) => each.name === name)
  if (!rental) return false
  const bill = `${name} is rented at ${money(rental.usdPerHour)} an hour (instance ${rental.instance ?? 'unknown'})`
  if (!force) {
    throw new Refusal(
      'still_billing',
      `${bill}, and forgetting it would not stop that. Run "stepbook remote terminate ${name}", or add --force if ` +
        'it has ended by other means.',
    )
  }
  forget(rental)
  note(`${bill}, and no longer has a watchdog. If it still runs, end it in the Lambda Cloud console.`)
  return true
}
