import { messageOf, Refusal, StepbookError } from '../../../../errors.js'
import { suggest } from '../../../../formats/phrases.js'
import type { RemoteOptions } from '../../../options.js'
import { Lambda, type Instance } from '../api.js'
import { isOverdue, openRentals, type Rental } from '../rentals.js'
import { isInstanceOf, launchLabelsOf, rentalTagsOf } from '../tags.js'
import { terminateInstance } from '../terminate.js'
import { endRental, whyDue, type EndOptions } from './end.js'

/** What became of a machine that was due. With an `error`, it may still be billing. */
interface Reaped {
  name: string
  instance?: string
  why: string
  error?: string
}

/**
 * Ends a machine that Stepbook rented, by its name or its instance's id, and returns once Lambda Cloud confirms it.
 * Runs that this computer handed to it are stopped and fetched first.
 */
export async function terminateMachine(name: string, options: EndOptions = {}): Promise<void> {
  const lambda = new Lambda()
  const rentals = await openRentals()
  const named = rentals.find((rental) => [rental.name, rental.instance, launchLabelsOf(rental).name].includes(name))
  const instances = named ? [] : await lambda.instances(options.signal)
  const instance = instances.find((each) => each.id === name || each.name === name)
  const rental = named ?? rentals.find((each) => instance && isInstanceOf(each, instance))
  if (rental) {
    if (await endRental(lambda, rental, options)) return
    throw new StepbookError('no_instance', `${name} has no instance so far, and may yet get one. Try again later.`)
  }
  if (!instance) {
    const known = [...rentals.map((each) => each.name), ...instances.filter(rentalTagsOf).map(({ id }) => id)]
    throw new Refusal('no_such_rental', `no machine "${name}" is rented now.${suggest(name, known)}`)
  }
  const rentalTags = rentalTagsOf(instance)
  if (!rentalTags) {
    throw new Refusal('not_ours', `Stepbook did not rent ${name}, and leaves it alone. Use the Lambda Cloud console.`)
  }
  if (!options.discard && !isOverdue(rentalTags)) {
    throw new Refusal(
      'rented_elsewhere',
      `${name} is rented until ${rentalTags.deadline}, and this computer has no record of its runs. Terminate it from the ` +
        'computer that rented it, which fetches them, or add --discard to do without.',
    )
  }
  await endForeignInstance(lambda, instance, options)
}

/**
 * Does a watchdog's work once, for the whole account: ends each of Stepbook's instances that is past the deadline in
 * its tags, and each that this computer rented and has no more use for.
 */
export async function reapMachines(options: RemoteOptions = {}): Promise<Reaped[]> {
  const lambda = new Lambda()
  const [instances, known] = await Promise.all([
    lambda.instances(options.signal),
    openRentals((error) => options.onNote?.(messageOf(error))),
  ])
  const rentals = known.filter(
    (rental) => rental.account === lambda.account.digest || instances.some((each) => isInstanceOf(rental, each)),
  )
  const reapRental = async (rental: Rental): Promise<Reaped[]> => {
    // One whose records are damaged must not keep the others from ending. Its deadline needs none of them.
    const why = await whyDue(lambda, rental).catch((error: unknown) => options.onNote?.(messageOf(error)))
    if (!why) return []
    return outcome({ name: rental.name, instance: rental.instance, why }, endRental(lambda, rental, options))
  }
  const reapInstance = async (instance: Instance): Promise<Reaped[]> => {
    const rentalTags = rentalTagsOf(instance)
    if (!rentalTags || !isOverdue(rentalTags) || instance.status === 'terminated') return []
    if (rentals.some(({ id }) => id === rentalTags.id)) return []
    const reaped = { name: instance.name ?? instance.id, instance: instance.id, why: 'its deadline has come' }
    return outcome(reaped, endForeignInstance(lambda, instance, options))
  }
  // Concurrently, so that one that will not end does not delay the others.
  return (await Promise.all([...rentals.map(reapRental), ...instances.map(reapInstance)])).flat()
}

/** Ends an instance of which only the tags are known. Another computer handed off its runs. */
async function endForeignInstance(
  lambda: Lambda,
  { id, instance_type }: Instance,
  options: RemoteOptions,
): Promise<true> {
  options.onNote?.(`Terminating instance ${id}. This computer did not rent it, and so has no runs to fetch.`)
  const usdPerHour = instance_type && instance_type.price_cents_per_hour / 100
  await terminateInstance(lambda, { instance: id, usdPerHour }, options)
  return true
}

function outcome(reaped: Reaped, ending: Promise<boolean>): Promise<Reaped[]> {
  return ending.then(
    (hasEnded) => (hasEnded ? [reaped] : []),
    (error: unknown) => [{ ...reaped, error: messageOf(error) }],
  )
}
