// An instance's tags say that it is Stepbook's and when it must end, so that any computer can end it.
import type { Instance } from './api.js'

const RENTAL = 'stepbook-rental'
const DEADLINE = 'stepbook-deadline'
const ISO_TIME = /^\d{4}-\d\d-\d\dT[\d:.]+Z$/

interface RentalTags {
  /** The rental's id. */
  id: string
  deadline: string
}

/** The name and tags by which a launch's instance can be found. */
export function launchLabelsOf({ id, deadline }: RentalTags): { name: string; tags: Instance['tags'] } {
  const tags = [
    { key: RENTAL, value: id },
    { key: DEADLINE, value: deadline },
  ]
  return { name: `stepbook-${id}`, tags }
}

/** Returns nothing for an instance that is not ours, whatever its name. */
export function rentalTagsOf({ tags }: Instance): RentalTags | undefined {
  const [id, deadline = ''] = [RENTAL, DEADLINE].map((key) => tags.find((tag) => tag.key === key)?.value)
  return id && ISO_TIME.test(deadline) && !Number.isNaN(Date.parse(deadline)) ? { id, deadline } : undefined
}

/** The API does not promise to return tags, so the name counts too. It holds the rental's id, and is just as unique. */
export function isInstanceOf(rental: RentalTags, instance: Instance): boolean {
  return rentalTagsOf(instance)?.id === rental.id || instance.name === launchLabelsOf(rental).name
}
