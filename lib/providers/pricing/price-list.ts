import { calcPrice, type MatchLogic, type ModelPrice } from '@pydantic/genai-prices'

/** The rates for the whole of a call whose input is `above` this many tokens. */
export interface Tier {
  above: number
  input: number
  output: number
  cache_read: number
  cache_write: number
}

/** What the price list says of a model. `perSearch` is in dollars. */
interface Listing {
  tiers: Tier[]
  perSearch?: number
  contextTokens?: number
}

const SNAPSHOT_SUFFIX = /-(\d{8}|\d{4}-\d\d-\d\d|latest)$/

/** The model's current entry in the installed price list, if the list has an exact match. */
export function listing(providerId: string, modelId: string): Listing | undefined {
  const id = modelId.toLowerCase()
  const found = calcPrice({}, id, { providerId })
  if (!found) return undefined

  // The list also matches by prefix and by pattern, which would give a new model the price of an older one.
  const spellings = [found.model.id.toLowerCase(), ...spellingsOf(found.model.match)]
  if (!spellings.includes(id) && !spellings.includes(id.replace(SNAPSHOT_SUFFIX, ''))) return undefined

  const prices: ModelPrice = id.endsWith(':free') ? { input_mtok: 0, output_mtok: 0 } : found.model_price
  const tiers = tiersOf(prices, id.includes('embed'))
  const perSearch = typeof prices.web_searches_kcount === 'number' ? prices.web_searches_kcount / 1000 : undefined
  return tiers.length > 0 ? { tiers, perSearch, contextTokens: found.model.context_window } : undefined
}

function spellingsOf(match: MatchLogic): string[] {
  if ('or' in match) return match.or.flatMap(spellingsOf)
  if ('equals' in match) return [match.equals.toLowerCase()]
  return 'starts_with' in match ? [match.starts_with.toLowerCase()] : []
}

function tiersOf(prices: ModelPrice, isEmbedding: boolean): Tier[] {
  const starts = Object.values(prices).flatMap((rate) => (typeof rate === 'object' ? rate.tiers : []))
  const thresholds = [...new Set([0, ...starts.map((tier) => tier.start)])].sort((a, b) => a - b)
  return thresholds.flatMap((above) => {
    const rateOf = (key: string): number | undefined => {
      const rate = prices[key]
      return typeof rate === 'object' ? (rate.tiers.findLast((tier) => tier.start <= above)?.price ?? rate.base) : rate
    }
    const input = rateOf('input_mtok')
    // An embedding model has no output.
    const output = rateOf('output_mtok') ?? (isEmbedding ? 0 : undefined)
    if (input === undefined || output === undefined) return []
    const cache = { cache_read: rateOf('cache_read_mtok') ?? input, cache_write: rateOf('cache_write_mtok') ?? input }
    return [{ above, input, output, ...cache }]
  })
}
