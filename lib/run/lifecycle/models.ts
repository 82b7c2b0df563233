import path from 'node:path'
import { Refusal } from '../../errors.js'
import { Models, priceAdvice, type ModelChoice } from '../../providers/index.js'
import type { TestHooks } from '../engine/index.js'
import type { JournalRecord, Settings } from '../state/index.js'

/** Gets a run's models ready, and refuses now, before the flow is loaded, if its own model cannot be used. */
export async function prepareModels(
  { model, base_url, envelope, flow }: Settings,
  given: ModelChoice | undefined,
  records: readonly JournalRecord[],
  { standIn }: TestHooks = {},
): Promise<Models> {
  const models = new Models({
    main: typeof given === 'object' ? given : (model ?? undefined),
    baseUrl: base_url ?? undefined,
    prices: envelope.prices,
    standIn,
    folder: path.isAbsolute(flow) ? path.dirname(flow) : process.cwd(),
    played: () =>
      records.flatMap(({ model, turn }) =>
        typeof model === 'string' && typeof turn === 'number' ? { model, turn } : [],
      ),
    charged: (name) =>
      records.flatMap((record) => {
        if (record.type !== 'step' || record.model !== name || record.error !== undefined) return []
        const { input_tokens: inputTokens, output_tokens: outputTokens, usd } = record.spend
        return { inputTokens, outputTokens, usd: usd ?? 0 }
      }),
  })
  if (model !== null && !(await models.get()).pricing.known && envelope.max_usd !== undefined) throw unknownPrice(model)
  return models
}

/** The refusal for `max_usd` with a model that has no price. */
export function unknownPrice(model: string): Refusal {
  return new Refusal(
    'unknown_price',
    `max_usd cannot be held, since the price of ${model} is unknown. ${priceAdvice(model)}`,
  )
}
