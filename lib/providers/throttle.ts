import type PQueue from 'p-queue'
import { Refusal } from '../errors.js'
import { delay } from '../timers.js'
import type { ModelConfig, RateLimits } from './model.js'

/** Permission for one request. */
export interface Slot {
  /** Records that the request is being sent now. The next one is timed from this. */
  markSent(): void
  /** Releases the slot, whether or not a request was sent. Aborting the signal that acquired it does so too. */
  release(): void
}

/** Waits for a slot of one model. */
export type Throttle = (signal: AbortSignal) => Promise<Slot>

interface Traffic {
  inFlight: PQueue
  /** Admits one call at a time, until that call is sent. */
  pacing: PQueue
  lastSent: number
}

// A provider's rate limits span runs, so this state is shared by the whole process.
const trafficByModel = new Map<string, Traffic>()

/** Returns a throttle if the model has rate limits. Models with the same name and URL share their limits. */
export async function throttleFor(config: ModelConfig): Promise<Throttle | undefined> {
  const { name, baseUrl = '', concurrency = Infinity, requestsPerMinute = Infinity } = config
  checkLimits(name, { concurrency, requestsPerMinute })
  if (concurrency === Infinity && requestsPerMinute === Infinity) return undefined

  const { default: Queue } = await import('p-queue')
  const key = `${name} ${baseUrl}`
  const traffic = trafficByModel.get(key) ?? {
    inFlight: new Queue(),
    pacing: new Queue({ concurrency: 1 }),
    lastSent: -Infinity,
  }
  trafficByModel.set(key, traffic)

  return async (signal) => {
    if (concurrency !== Infinity) traffic.inFlight.concurrency = concurrency
    const freeSlot = await acquire(traffic.inFlight, signal)
    if (requestsPerMinute === Infinity) return { markSent: () => undefined, release: freeSlot }

    const admitNext = await acquire(traffic.pacing, signal)
    const earlySeconds = (traffic.lastSent - performance.now()) / 1000 + 60 / requestsPerMinute
    if (earlySeconds > 0) await delay(earlySeconds, signal)
    return {
      markSent() {
        traffic.lastSent = performance.now()
        admitNext()
      },
      release() {
        admitNext()
        freeSlot()
      },
    }
  }
}

/** Acquires a place in the queue, and returns its release. None of the caller's code runs in the queue's context. */
function acquire(queue: PQueue, signal: AbortSignal): Promise<() => void> {
  return new Promise((resolve, reject) => {
    queue.add(() => new Promise<void>((free) => resolve(free)), { signal }).catch(reject)
  })
}

function checkLimits(name: string, { concurrency, requestsPerMinute }: Required<RateLimits>): void {
  const refuse = (setting: string, value: unknown, rule: string): Refusal =>
    new Refusal('bad_model', `${setting} for ${name} is ${String(value)}. Give ${rule}.`)
  if (!(Number.isInteger(concurrency) || concurrency === Infinity) || concurrency < 1) {
    throw refuse('concurrency', concurrency, 'a whole number, 1 or more')
  }
  if (typeof requestsPerMinute !== 'number' || !(requestsPerMinute > 0)) {
    throw refuse('requestsPerMinute', requestsPerMinute, 'a number above 0')
  }
}
