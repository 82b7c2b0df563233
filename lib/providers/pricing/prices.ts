import path from 'node:path'
import type { Usage } from '../model.js'
import { providerOf, scriptOf, splitModelName } from '../model-name.js'
import { VENDORS } from '../vendors.js'
import type { Tier } from './price-list.js'

/** US dollars per million tokens. */
export interface Price {
  input: number
  output: number
  cache_read?: number
  cache_write?: number
  /** Dollars for one web search. */
  web_search?: number
}

/** What one call was charged. */
export type BilledCall = Pick<Usage, 'inputTokens' | 'outputTokens' | 'usd'>

/** What calls to one model cost, in dollars. */
export interface Pricing {
  /** Whether a call can be priced before it is made. */
  known: boolean
  /** The provider's reported charge, else the cost at this price, else null. */
  cost(usage: Usage): number | null
  /** The maximum cost of a call of this size. Never decreases as either count rises. */
  ceiling(inputTokens: number, outputTokens: number): number | null
  /** Called with each charge, if the ceiling is an estimate that a charge may prove too low. */
  observe?: (charge: BilledCall) => void
  /** The price of one web search, apart from the tokens of its results, if that is known. */
  perSearch?: number
  contextTokens?: number
  warnings: { code: string; message: string }[]
}

const RATES = ['input', 'output', 'cache_read', 'cache_write'] as const
const CACHE_WRITE_PREMIUM = 1.25
/** The multiple of the listed price that is reserved, if the real price varies. */
const MARGIN = 2
/** The price lists of the providers that only an AI SDK model reaches. */
const CLOUD_PRICE_LISTS = new Map(Object.entries({ azure: 'azure', bedrock: 'aws', vertex: 'google' }))

/** Prices a model from `own` (keyed by `PROVIDER:ID` or by the bare id), else from the price list. */
export async function pricingFor(
  modelName: string,
  overrides: Record<string, Price> | undefined,
  earlier: () => BilledCall[] = () => [],
): Promise<Pricing> {
  const { provider, id } = splitModelName(modelName)
  const { priceList = CLOUD_PRICE_LISTS.get(provider), priceVaries } = VENDORS.get(provider) ?? {}
  // The list is a megabyte of code, so it loads only for a vendor that is in it.
  const listed = priceList ? (await import('./price-list.js')).listing(priceList, id) : undefined
  const contextTokens = listed?.contextTokens

  const prices = new Map(Object.entries(overrides ?? {}))
  const price =
    prices.get(modelName) ?? prices.get(id) ?? (provider === 'scripted' ? scriptPrice(id, prices) : undefined)
  if (price) {
    const tier = {
      above: 0,
      input: price.input,
      output: price.output,
      cache_read: price.cache_read ?? price.input,
      // Hosted vendors charge extra for a cache write, so a price that omits it must not understate the cost.
      cache_write: price.cache_write ?? price.input * (priceList ? CACHE_WRITE_PREMIUM : 1),
    }
    const perSearch = price.web_search ?? listed?.perSearch ?? (provider === 'scripted' ? 0 : undefined)
    return { ...priced([tier], perSearch), contextTokens, warnings: belowList(modelName, price, listed?.tiers[0]) }
  }
  if (listed)
    return {
      ...(priceVaries ? withMargin(listed.tiers, earlier()) : priced(listed.tiers, listed.perSearch)),
      contextTokens,
      warnings: [],
    }

  const message = `No price is known for ${modelName}, so its cost is null unless the provider reports one. ${priceAdvice(modelName)}`
  return {
    known: false,
    cost: (usage) => usage.usd ?? null,
    ceiling: () => null,
    warnings: [{ code: 'unknown_price', message }],
  }
}

/** `tiers` is in rising order, and starts at 0. */
function priced(tiers: Tier[], perSearch?: number): Omit<Pricing, 'warnings'> {
  const reachedBy = (inputTokens: number): Tier[] => tiers.filter(({ above }) => above === 0 || inputTokens > above)
  return {
    known: true,
    perSearch,
    cost(usage) {
      const tier = reachedBy(usage.inputTokens).at(-1)
      const searches = usage.webSearches ? perSearch && perSearch * usage.webSearches : 0
      return usage.usd ?? (tier && searches !== undefined ? costAt(tier, usage) + searches : null)
    },
    ceiling(inputTokens, outputTokens) {
      const worst = reachedBy(inputTokens).map(
        (tier) => inputTokens * Math.max(tier.input, tier.cache_read, tier.cache_write) + outputTokens * tier.output,
      )
      return Math.max(...worst) / 1e6
    },
  }
}

/** Reserves a margin over the listed price, or over the highest rate charged so far if that is more. */
function withMargin(tiers: Tier[], earlier: BilledCall[]): Omit<Pricing, 'warnings'> {
  const listed = priced(tiers)
  let worstRatio = 1
  const observe = ({ inputTokens, outputTokens, usd = 0 }: BilledCall): void => {
    const expected = listed.ceiling(inputTokens, outputTokens)
    if (expected) worstRatio = Math.max(worstRatio, usd / expected)
  }
  earlier.forEach(observe)
  return { ...listed, observe, ceiling: (input, output) => (listed.ceiling(input, output) ?? 0) * worstRatio * MARGIN }
}

function costAt(tier: Tier, { inputTokens, outputTokens, cacheReadTokens = 0, cacheWriteTokens = 0 }: Usage): number {
  const uncached = Math.max(0, inputTokens - cacheReadTokens - cacheWriteTokens)
  const cached = cacheReadTokens * tier.cache_read + cacheWriteTokens * tier.cache_write
  return (uncached * tier.input + cached + outputTokens * tier.output) / 1e6
}

function belowList(modelName: string, price: Price, listed: Tier | undefined): Pricing['warnings'] {
  if (!listed) return []
  const lower = RATES.filter((rate) => (price[rate] ?? Infinity) < listed[rate])
  if (lower.length === 0) return []
  const figures = lower.map((rate) => `${rate} $${price[rate]} against $${listed[rate]}`).join(', ')
  const message = `The envelope prices ${modelName} below its listed price (${figures}, a million tokens), so the bill may pass max_usd.`
  return [{ code: 'price_below_list', message }]
}

/** A script's path has been made absolute, so it is matched by file name. With no price, it is free. */
function scriptPrice(file: string, prices: ReadonlyMap<string, Price>): Price {
  const nameOf = (model: string): string => path.basename(scriptOf(model) ?? model)
  return [...prices].find(([model]) => nameOf(model) === nameOf(file))?.[1] ?? { input: 0, output: 0 }
}

/** Advice on setting a model's price. It has no example figures, since those would be pasted, and defeat `max_usd`. */
export function priceAdvice(modelName: string): string {
  const { priceList, keyOptional } = VENDORS.get(providerOf(modelName)) ?? {}
  const first = priceList ? 'Run "npm update @pydantic/genai-prices" for a newer price list, or add' : 'Add'
  return (
    `${first} the provider's own price to the envelope, in dollars a million tokens${keyOptional ? ' (0 if it is free)' : ''}: ` +
    `"prices": { "${modelName}": { "input": DOLLARS, "output": DOLLARS } }`
  )
}
