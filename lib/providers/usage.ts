import { z } from 'zod'
import { isObject } from '../formats/json.js'
import { lenient } from './json.js'
import type { Usage } from './model.js'

const count = z.number().int().nonnegative()
const dollars = lenient(z.number().nonnegative())
const inputDetails = lenient(z.object({ cached_tokens: lenient(count), cache_write_tokens: lenient(count) }))
const outputDetails = lenient(z.object({ reasoning_tokens: lenient(count), thinking_tokens: lenient(count) }))

const Anthropic = z.object({
  input_tokens: count,
  output_tokens: count,
  // These are part of the total, so a wrong one spoils the whole report.
  cache_read_input_tokens: count.nullish(),
  cache_creation_input_tokens: count.nullish(),
  output_tokens_details: outputDetails,
})

const Responses = z.object({
  input_tokens: count,
  output_tokens: count,
  input_tokens_details: inputDetails,
  output_tokens_details: outputDetails,
  cost_in_usd_ticks: dollars,
})
const TICKS_A_DOLLAR = 1e10

const Chat = z.object({
  prompt_tokens: count,
  completion_tokens: count,
  total_tokens: lenient(count),
  prompt_tokens_details: inputDetails,
  completion_tokens_details: outputDetails,
  // Where Mistral, DeepSeek and Moonshot count cached tokens.
  num_cached_tokens: lenient(count),
  prompt_cache_hit_tokens: lenient(count),
  cached_tokens: lenient(count),
})

const ChatCost = z.object({
  cost: dollars,
  is_byok: lenient(z.boolean()),
  cost_details: lenient(z.object({ upstream_inference_cost: dollars })),
})

/** Anthropic counts cached tokens apart from the input. Its reports are cumulative, so later figures replace earlier. */
export function anthropicUsage(reports: unknown[]): Usage | undefined {
  const figures = reports.filter(isObject).flatMap((report) => Object.entries(report))
  const { data } = Anthropic.safeParse(Object.fromEntries(figures.filter(([, value]) => value !== null)))
  if (!data) return undefined
  const cacheReadTokens = data.cache_read_input_tokens ?? 0
  const cacheWriteTokens = data.cache_creation_input_tokens ?? 0
  return believable({
    inputTokens: data.input_tokens + cacheReadTokens + cacheWriteTokens,
    outputTokens: data.output_tokens,
    cacheReadTokens,
    cacheWriteTokens,
    reasoningTokens: data.output_tokens_details?.thinking_tokens,
  })
}

/** Responses counts cached tokens within the input, and reasoning within the output. */
export function responsesUsage(report: unknown, reportsCost: boolean): Usage | undefined {
  const { data } = Responses.safeParse(report)
  if (!data) return undefined
  return believable({
    inputTokens: data.input_tokens,
    outputTokens: data.output_tokens,
    cacheReadTokens: data.input_tokens_details?.cached_tokens,
    cacheWriteTokens: data.input_tokens_details?.cache_write_tokens,
    reasoningTokens: data.output_tokens_details?.reasoning_tokens,
    usd: reportsCost && data.cost_in_usd_ticks !== undefined ? data.cost_in_usd_ticks / TICKS_A_DOLLAR : undefined,
  })
}

/** Chat counts as Responses does, except that Gemini's reasoning shows only in the total. */
export function chatUsage(report: unknown, usd: number | undefined): Usage | undefined {
  const { data } = Chat.safeParse(report)
  if (!data) return undefined
  const outputTokens = Math.max(data.completion_tokens, (data.total_tokens ?? 0) - data.prompt_tokens)
  return believable({
    inputTokens: data.prompt_tokens,
    outputTokens,
    cacheReadTokens:
      data.prompt_tokens_details?.cached_tokens ??
      data.num_cached_tokens ??
      data.prompt_cache_hit_tokens ??
      data.cached_tokens,
    cacheWriteTokens: data.prompt_tokens_details?.cache_write_tokens,
    reasoningTokens: data.completion_tokens_details?.reasoning_tokens ?? outputTokens - data.completion_tokens,
    usd,
  })
}

/** What OpenRouter says that a call cost. With the user's own upstream key, `cost` is only the router's fee. */
export function chatCost(report: unknown): number | undefined {
  const { cost, is_byok, cost_details } = ChatCost.safeParse(report).data ?? {}
  const upstream = is_byok ? cost_details?.upstream_inference_cost : 0
  return cost === undefined || upstream === undefined ? undefined : cost + upstream
}

/** No prompt is free of tokens, so a zero comes from a server that does not count. Details that say nothing go. */
function believable({ inputTokens, outputTokens, reasoningTokens, usd, ...cache }: Usage): Usage | undefined {
  if (inputTokens === 0) return undefined
  const cacheReadTokens = Math.min(cache.cacheReadTokens ?? 0, inputTokens)
  const cacheWriteTokens = Math.min(cache.cacheWriteTokens ?? 0, inputTokens - cacheReadTokens)
  return {
    inputTokens,
    outputTokens,
    ...(cacheReadTokens > 0 && { cacheReadTokens }),
    ...(cacheWriteTokens > 0 && { cacheWriteTokens }),
    ...(reasoningTokens ? { reasoningTokens } : {}),
    ...(usd !== undefined && { usd }),
  }
}
