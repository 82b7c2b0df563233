import { roundUsd, type Envelope } from '../../envelope.js'
import { pricingFor } from './prices.js'

/** The maximum cost that an envelope allows for the most expensive of some models. `usd` is null if unknown. */
export interface WorstCase {
  model: string | null
  usd: number | null
}

/** Prices the token caps as if they were spent in full, up to `max_usd`. */
export async function worstCase(models: string[], envelope: Envelope): Promise<WorstCase> {
  const { max_input_tokens, max_output_tokens, max_usd = Infinity, prices } = envelope
  const costs = await Promise.all(
    models.map(async (model) => {
      const ceiling = (await pricingFor(model, prices)).ceiling(max_input_tokens, max_output_tokens)
      return { model, usd: Math.min(ceiling ?? Infinity, max_usd) }
    }),
  )
  const { model = null, usd = max_usd } = costs.sort((a, b) => b.usd - a.usd)[0] ?? {}
  return { model, usd: usd === Infinity ? null : roundUsd(usd) }
}
