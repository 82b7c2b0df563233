import path from 'node:path'
import { capsDollars } from '../../envelope.js'
import { Refusal } from '../../errors.js'
import { Models, priceAdvice, listOfModels, type ModelChoices } from '../../providers/index.js'
import type { TestHooks } from '../engine/index.js'
import type { JournalRecord, Settings } from '../state/index.js'

/** Gets a run's models ready, and refuses now if its own cannot be used. Load the flow first: it may set their keys. */
export async function prepareModels(
  { model, base_url, fallback_models = [], envelope, flow }: Settings,
  given: ModelChoices | undefined,
  records: readonly JournalRecord[],
  { standIn }: TestHooks = {},
): Promise<Models> {
  const names = model === null ? [] : [model, ...fallback_models]
  const choices = listOfModels(given)
  const models = new Models({
    defaults: names.map((name, at) => (typeof choices[at] === 'object' ? choices[at] : name)),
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
  const unpriced = model === null ? -1 : (await models.all()).findIndex(({ pricing }) => !pricing.known)
  if (unpriced >= 0 && capsDollars(envelope)) throw unknownPrice(names[unpriced] ?? '')
  return models
}

/** The refusal for `max_usd` with a model that has no price. */
export function unknownPrice(model: string): Refusal {
  return new Refusal(
    'unknown_price',
    `max_usd cannot be held, since the price of ${model} is unknown. ${priceAdvice(model)}`,
  )
}
