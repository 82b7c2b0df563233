// What the usage reports of all protocols have in common.
import { z } from 'zod'
import type { Usage } from '../model.js'
import { lenient } from './json.js'

export const count = z.number().int().nonnegative()
export const dollars = lenient(z.number().nonnegative())
export const inputDetails = lenient(z.object({ cached_tokens: lenient(count), cache_write_tokens: lenient(count) }))
export const outputDetails = lenient(z.object({ reasoning_tokens: lenient(count), thinking_tokens: lenient(count) }))

/**
 * Drops a report of zero input tokens, which comes from a server that does not count, and omits details that are zero.
 */
export function normalizeUsage({
  inputTokens,
  outputTokens,
  reasoningTokens,
  webSearches,
  usd,
  ...cache
}: Usage): Usage | undefined {
  if (inputTokens === 0) return undefined
  const cacheReadTokens = Math.min(cache.cacheReadTokens ?? 0, inputTokens)
  const cacheWriteTokens = Math.min(cache.cacheWriteTokens ?? 0, inputTokens - cacheReadTokens)
  return {
    inputTokens,
    outputTokens,
    ...(cacheReadTokens > 0 && { cacheReadTokens }),
    ...(cacheWriteTokens > 0 && { cacheWriteTokens }),
    ...(reasoningTokens ? { reasoningTokens } : {}),
    ...(webSearches ? { webSearches } : {}),
    ...(usd !== undefined && { usd }),
  }
}
