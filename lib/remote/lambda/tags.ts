// An instance says by its tags that it is Stepbook's and when it must end, so that any machine can end it.
import type { Instance } from './api.js'

const RENTAL = 'stepbook-rental'
const DEADLINE = 'stepbook-deadline'
const ISO_TIME = /^\d{4}-\d\d-\d\dT[\d:.]+Z$/

export interface Claim {
  /** The rental's id. */
  id: string
  deadline: string
}

/** What a launch is sent with, to be found by. */
export function marksOf({ id, deadline }: Claim): { name: string; tags: Instance['tags'] } {
  const tags = [
    { key: RENTAL, value: id },
    { key: DEADLINE, value: deadline },
  ]
  return { name: `stepbook-${id}`, tags }
}

/** Gives nothing for an instance that is not ours, whatever its name. */
export function claimOn({ tags }: Instance): Claim | undefined {
  const [id, deadline = ''] = [RENTAL, DEADLINE].map((key) => tags.find((tag) => tag.key === key)?.value)
  return id && ISO_TIME.test(deadline) && !Number.isNaN(Date.parse(deadline)) ? { id, deadline } : undefined
}

/** The API does not promise to give tags back, and the name of a rental that is known here is as unique as its tag. */
export function isInstanceOf(rental: Claim, instance: Instance): boolean {
  return claimOn(instance)?.id === rental.id || instance.name === marksOf(rental).name
}
