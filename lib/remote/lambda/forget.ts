import { codeOf, Refusal } from '../../errors.js'
import { listTargets, removeTarget } from '../targets.js'
import { money } from './cost.js'
import { markEnded, openRentals, type Rental } from './rentals.js'

/** Closes the books on a rental, which also ends its watchdog. Its target goes, since its address will be reused. */
export function forget(rental: Rental): void {
  const target = listTargets().find((each) => each.rental === rental.id)
  try {
    if (target) removeTarget(target.name)
  } catch (error) {
    // Another process may be ending the same rental.
    if (codeOf(error) !== 'ENOENT' && codeOf(error) !== 'unknown_target') throw error
  }
  markEnded(rental)
}

/** Forgets a machine that may be billing, but only by force. Gives whether this is the name of one. */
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
