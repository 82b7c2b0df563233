import { sha256 } from '../../formats/digest.js'
import type { Retries } from './options.js'

export function retryCount(retries: Retries = 0): number {
  return typeof retries === 'number' ? retries : retries.count
}

/**
 * How long to wait before retry number `retry`: a doubling delay, less up to half of it. That jitter is seeded from
 * the step's key, so steps that fail together spread out and a run can be repeated. `atLeast` is a server's wish.
 */
export function backoffSeconds(retries: Retries | undefined, key: string, retry: number, atLeast: number): number {
  const { delaySeconds = 0.5, maxDelaySeconds } = typeof retries === 'object' ? retries : {}
  const jitter = parseInt(sha256(`${key}/${retry}`).slice(0, 8), 16) / 2 ** 32
  const doubled = Math.min(delaySeconds * 2 ** Math.min(retry - 1, 60), maxDelaySeconds ?? 60) * (1 - jitter / 2)
  return Math.round(Math.min(Math.max(doubled, atLeast), maxDelaySeconds ?? 600) * 1000) / 1000
}
