import { messageOf } from '../../../../errors.js'
import type { RemoteOptions } from '../../../options.js'
import { hasAccount } from '../account.js'
import { Lambda, type Instance } from '../api.js'
import { costOf } from '../cost.js'
import { isRoleFilled, openRentals, type Rental } from '../rentals.js'
import { isInstanceOf, rentalTagsOf } from '../tags.js'

/** A machine that is billing, or may be. */
export interface Bill {
  name: string
  instance?: string
  type?: string
  /** Its status at Lambda Cloud, or `unconfirmed` if only this computer's records mention it. */
  status: string
  usd_per_hour?: number
  /** The most that it has cost so far, if this computer rented it. */
  usd?: number
  deadline?: string
  rented_by: 'this computer' | 'another computer' | 'not Stepbook'
  /** What will enforce the deadline, as far as this computer knows. */
  guards: ('watchdog' | 'self-terminate')[]
}

/** Every instance of the account, and every rental of this computer's that is not known to have ended. */
export async function listBills({ signal, onNote }: RemoteOptions = {}): Promise<Bill[]> {
  const rentals = await openRentals((error) => onNote?.(messageOf(error)))
  if (rentals.length === 0 && !hasAccount()) return []

  let listed: { account?: string; instances: Instance[] } = { instances: [] }
  try {
    const lambda = new Lambda()
    listed = { account: lambda.account.digest, instances: await lambda.instances(signal) }
  } catch (error) {
    signal?.throwIfAborted()
    onNote?.(`${messageOf(error)} So it is not known what is billing, beyond this computer's own records.`)
  }
  const { account, instances } = listed
  const unlisted = rentals.filter((rental) => !instances.some((each) => isInstanceOf(rental, each)))
  const isOver = (rental: Rental): boolean => rental.hasBooted && rental.account === account
  return [
    ...instances.filter(({ status }) => status !== 'terminated').map((instance) => billOf(instance, rentals)),
    ...unlisted.filter((rental) => !isOver(rental)).map(ownBill),
  ]
}

function billOf(instance: Instance, rentals: readonly Rental[]): Bill {
  const { id, status, name, instance_type } = instance
  const rental = rentals.find((each) => isInstanceOf(each, instance))
  if (rental) return { ...ownBill(rental), instance: id, status }
  const rentalTags = rentalTagsOf(instance)
  return {
    name: name ?? id,
    instance: id,
    type: instance_type?.name,
    status,
    usd_per_hour: instance_type && instance_type.price_cents_per_hour / 100,
    deadline: rentalTags?.deadline,
    rented_by: rentalTags ? 'another computer' : 'not Stepbook',
    guards: [],
  }
}

function ownBill(rental: Rental): Bill {
  const { name, instance, type, usdPerHour, deadline, launchedAt = Date.now() } = rental
  const guards: Bill['guards'] = []
  if (isRoleFilled(rental, 'watchdog')) guards.push('watchdog')
  if (rental.selfTerminate && rental.isReady) guards.push('self-terminate')
  return {
    name,
    instance,
    type,
    status: 'unconfirmed',
    usd_per_hour: usdPerHour,
    usd: costOf(usdPerHour, Date.now() - launchedAt),
    deadline,
    rented_by: 'this computer',
    guards,
  }
}
