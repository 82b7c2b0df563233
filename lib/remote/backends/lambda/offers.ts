import { Refusal } from '../../../errors.js'
import { listOf, suggest } from '../../../formats/phrases.js'
import type { Listing } from './api.js'
import { money } from './cost.js'

/** A type of instance that can be rented now. */
export interface Offer {
  type: string
  usdPerHour: number
  regions: string[]
}

/** The cheapest offer for a type's exact name, a GPU such as `h100`, or `cheapest`. */
export function chooseOffer(listings: readonly Listing[], gpu: string): Offer {
  const wanted = matching(listings, gpu.toLowerCase())
  if (wanted.length === 0) {
    const known = new Set(['cheapest', ...listings.flatMap(gpuOf), ...listings.map(nameOf)])
    throw new Refusal('unknown_gpu', `Lambda Cloud has no GPU or instance type "${gpu}".${suggest(gpu, [...known])}`)
  }
  const [offer] = offersOf(wanted)
  if (offer) return offer
  const others = offersOf(listings.filter(hasGpu)).map(({ type, usdPerHour }) => `${type} (${money(usdPerHour)}/h)`)
  const advice = others.length > 0 ? `Try later, or name one that it has: ${listOf(others)}.` : 'Try later.'
  throw new Refusal('no_capacity', `Lambda Cloud has no capacity for ${listOf(wanted.map(nameOf))}. ${advice}`)
}

function matching(listings: readonly Listing[], gpu: string): Listing[] {
  // Most prebuilt packages are for x86.
  if (gpu === 'cheapest') return listings.filter((each) => hasGpu(each) && each.instance_type.architecture !== 'arm64')
  const family = listings.filter((each) => gpuOf(each).includes(gpu))
  // A request for "an H100" must not get eight because the single-GPU machines have run out.
  const fewest = Math.min(...family.map(countOf))
  return listings.filter((each) => nameOf(each) === gpu || (family.includes(each) && countOf(each) === fewest))
}

function offersOf(listings: readonly Listing[]): Offer[] {
  return listings
    .map(({ instance_type, regions_with_capacity_available }) => ({
      type: instance_type.name,
      usdPerHour: instance_type.price_cents_per_hour / 100,
      regions: regions_with_capacity_available.map(({ name }) => name),
    }))
    .filter(({ regions }) => regions.length > 0)
    .sort((a, b) => a.usdPerHour - b.usdPerHour)
}

/** The `h100` of `gpu_8x_h100_sxm5`. */
function gpuOf(listing: Listing): string[] {
  return /^gpu_\d+x_([^_]+)/.exec(nameOf(listing))?.slice(1) ?? []
}

function nameOf({ instance_type }: Listing): string {
  return instance_type.name
}

function countOf({ instance_type }: Listing): number {
  return instance_type.specs.gpus
}

function hasGpu(listing: Listing): boolean {
  return countOf(listing) > 0
}
