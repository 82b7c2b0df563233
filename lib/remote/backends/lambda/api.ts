import { setTimeout as sleep } from 'node:timers/promises'
import { z } from 'zod'
import { accountOf, type Account } from './account.js'
import { LambdaError } from './error.js'
import type { Call } from './http.js'

/** Lambda takes about one request a second. */
const REQUEST_SECONDS = 1
const MAX_FAILURES = 4
const MAX_RATE_LIMITS = 30
const UNKNOWN_ID = new Set(['global/object-does-not-exist', 'global/not-found'])

const typeSchema = z.object({
  name: z.string(),
  price_cents_per_hour: z.number().min(0),
  specs: z.object({ gpus: z.number() }),
  architecture: z.string().nullish(),
})

const listingSchema = z.object({
  instance_type: typeSchema,
  regions_with_capacity_available: z.array(z.object({ name: z.string() })),
})

/** Only these fields are kept, so an instance's Jupyter token and URL go no further. */
const instanceSchema = z.object({
  id: z.string(),
  status: z.string(),
  name: z.string().nullish(),
  ip: z.string().nullish(),
  // One odd instance must not hide the others.
  instance_type: typeSchema.pick({ name: true, price_cents_per_hour: true }).optional().catch(undefined),
  tags: z.array(z.object({ key: z.string(), value: z.string() })).catch([]),
})

const keySchema = z.object({ name: z.string(), public_key: z.string() })

export type Listing = z.infer<typeof listingSchema>
export type Instance = z.infer<typeof instanceSchema>
export type SshKey = z.infer<typeof keySchema>

export interface LaunchRequest {
  name: string
  region_name: string
  instance_type_name: string
  ssh_key_names: [string]
  user_data: string
  tags: Instance['tags']
}

/** Whether an instance with this status has lost its disk, or is about to. */
export function isEnding(status: string): boolean {
  return ['terminating', 'terminated', 'preempted'].includes(status)
}

/** Lambda Cloud's API, called no faster than it allows. What is safe to repeat is retried for a few seconds. */
export class Lambda {
  private nextTurn = 0

  constructor(readonly account: Account = accountOf()) {}

  async listings(signal?: AbortSignal): Promise<Listing[]> {
    const data = z.record(z.string(), listingSchema.optional().catch(undefined))
    return Object.values(await this.retried({ path: '/instance-types', data }, signal)).flatMap((each) => each ?? [])
  }

  instances(signal?: AbortSignal): Promise<Instance[]> {
    return this.retried({ path: '/instances', data: z.array(instanceSchema) }, signal)
  }

  /**
   * Returns nothing if the API has no such instance. That can mark a rental as ended, so the list of instances must
   * agree.
   */
  async instance(id: string, signal?: AbortSignal): Promise<Instance | undefined> {
    const call = { path: `/instances/${encodeURIComponent(id)}`, data: instanceSchema }
    const found = await this.retried(call, signal).catch(ifUnknown)
    return found ?? (await this.instances(signal)).find((each) => each.id === id)
  }

  keys(signal?: AbortSignal): Promise<SshKey[]> {
    return this.retried({ path: '/ssh-keys', data: z.array(keySchema) }, signal)
  }

  addKey(key: SshKey, signal?: AbortSignal): Promise<SshKey> {
    return this.retried({ path: '/ssh-keys', body: key, data: keySchema }, signal)
  }

  /** Never retried or aborted: there is no idempotency key, so a second attempt could rent a second machine. */
  async launch(body: LaunchRequest): Promise<string> {
    const data = z.object({ instance_ids: z.tuple([z.string()], z.string()) })
    return (await this.paced({ path: '/instance-operations/launch', body, data })).instance_ids[0]
  }

  /** Asks for an instance to end, and returns whether the API knows of it. */
  async terminate(id: string, signal?: AbortSignal): Promise<boolean> {
    const call = { path: '/instance-operations/terminate', body: { instance_ids: [id] }, data: z.object({}) }
    return (await this.retried(call, signal).catch(ifUnknown)) !== undefined
  }

  /** A pause of this many seconds at the usual pace. */
  async pause(seconds: number, signal?: AbortSignal): Promise<void> {
    await sleep(seconds * this.account.pace * 1000, undefined, { signal }).catch(() => signal?.throwIfAborted())
  }

  private async retried<Data>(call: Call<Data>, signal: AbortSignal | undefined): Promise<Data> {
    for (let failures = 0, limits = 0; ;) {
      try {
        return await this.paced(call, signal)
      } catch (error) {
        if (!(error instanceof LambdaError) || error.retryClass === 'refused') throw error
        const isLimit = error.retryAfterSeconds > 0
        if (isLimit ? ++limits === MAX_RATE_LIMITS : ++failures === MAX_FAILURES) throw error
        // Other processes share the rate limit, and the jitter keeps them from retrying together.
        await this.pause((isLimit ? error.retryAfterSeconds : 2 ** (failures - 1)) + Math.random(), signal)
      }
    }
  }

  private async paced<Data>(call: Call<Data>, signal?: AbortSignal): Promise<Data> {
    // Loaded on use, since it brings undici with it.
    const { send } = await import('./http.js')
    const now = performance.now() / 1000 / this.account.pace
    const turn = Math.max(now, this.nextTurn)
    this.nextTurn = turn + REQUEST_SECONDS
    await this.pause(turn - now, signal)
    return send(this.account, call, signal)
  }
}

function ifUnknown(error: unknown): undefined {
  if (error instanceof LambdaError && UNKNOWN_ID.has(error.apiCode ?? '')) return undefined
  throw error
}
