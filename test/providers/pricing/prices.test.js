import { calcPrice } from '@pydantic/genai-prices'
import fc from 'fast-check'
import { agent } from 'stepbook'
import t from 'tap'
import { pricingFor } from '#lib/providers/pricing/prices.js'
import { served } from '../../support/agents.js'
import { codesOf } from '../../support/model-server/client.js'

const MILLION = { inputTokens: 1e6, outputTokens: 1e6 }
const LISTED = [
  ['anthropic', 'anthropic', 'claude-sonnet-4-6'],
  ['anthropic', 'anthropic', 'claude-haiku-5-5'],
  ['anthropic', 'anthropic', 'claude-haiku-4-5-20251001'],
  ['openai', 'openai', 'gpt-5.4-mini'],
  ['openai', 'openai', 'gpt-6-luna'],
  ['gemini', 'google', 'gemini-2.5-pro'],
  ['openrouter', 'openrouter', 'anthropic/claude-sonnet-4.6'],
]

const tokens = fc.oneof(fc.nat(200_000), fc.constantFrom(0, 1, 100_000, 200_000, 272_000))
const usages = fc.tuple(tokens, tokens, tokens, tokens).map(([fresh, read, written, outputTokens]) => ({
  inputTokens: fresh + read + written,
  cacheReadTokens: read,
  cacheWriteTokens: written,
  outputTokens,
}))
const holds = (t, message, property) => t.doesNotThrow(() => fc.assert(property, { seed: 1, numRuns: 300 }), message)

for (const [vendor, providerId, id] of LISTED) {
  t.test(`${vendor}:${id} costs what the list says, and never more than its ceiling`, async (t) => {
    const { known, cost, ceiling, warnings } = await pricingFor(`${vendor}:${id}`, undefined)
    t.strictSame([known, warnings], [true, []])
    const listed = (usage) => {
      const counts = {
        input_tokens: usage.inputTokens,
        output_tokens: usage.outputTokens,
        cache_read_tokens: usage.cacheReadTokens,
        cache_write_tokens: usage.cacheWriteTokens,
      }
      return calcPrice(counts, id, { providerId }).total_price
    }
    holds(
      t,
      'cost',
      fc.property(usages, (usage) => Math.abs(cost(usage) - listed(usage)) < 1e-9),
    )
    const bounded = (usage, more) => {
      const exact = ceiling(usage.inputTokens, usage.outputTokens)
      return cost(usage) <= exact + 1e-12 && exact <= ceiling(usage.inputTokens + more, usage.outputTokens + more)
    }
    holds(t, 'ceiling', fc.property(usages, tokens, bounded))
  })
}

t.test("the provider's figure comes first, then the user's price by full name or by id", async (t) => {
  const own = {
    'anthropic:claude-sonnet-4-6': { input: 10, output: 20 },
    'claude-sonnet-4-6': { input: 30, output: 40 },
  }
  const pricing = await pricingFor('anthropic:claude-sonnet-4-6', own)
  t.equal(pricing.cost({ ...MILLION, usd: 0 }), 0)
  t.equal(pricing.cost(MILLION), 30)
  t.equal(pricing.contextTokens, 1_000_000)
  t.equal((await pricingFor('mine:claude-sonnet-4-6', own)).cost(MILLION), 70)
  t.equal((await pricingFor('ollama:qwen3:8b', { 'qwen3:8b': { input: 1, output: 2 } })).ceiling(1e6, 1e6), 3)
})

t.test('a price that leaves out the cache rates does not undercharge for them', async (t) => {
  const { cost, ceiling } = await pricingFor('anthropic:claude-next', { 'claude-next': { input: 4, output: 0 } })
  t.equal(cost({ ...MILLION, cacheReadTokens: 1e6 }), 4)
  t.equal(cost({ ...MILLION, cacheWriteTokens: 1e6 }), 5)
  t.equal(ceiling(1e6, 0), 5)
})

t.test('an unknown price is null with a warning, and never that of a model with a similar name', async (t) => {
  t.ok(calcPrice({}, 'claude-sonnet-4-6-ultra', { providerId: 'anthropic' }), 'the list would match by prefix')
  for (const name of [
    'anthropic:claude-sonnet-4-6-ultra',
    'local:gpt-4o',
    'nvidia:meta/llama',
    'mine:constructor',
    'openrouter:openrouter/auto',
  ]) {
    const pricing = await pricingFor(name, {})
    t.strictSame([pricing.known, pricing.cost(MILLION), pricing.ceiling(1, 1)], [false, null, null], name)
    t.strictSame(codesOf(pricing), ['unknown_price'])
    t.equal(pricing.cost({ ...MILLION, usd: 0.5 }), 0.5)
  }
})

t.test('a script is free unless it is given a price', async (t) => {
  const free = await pricingFor('scripted:script.json', undefined)
  t.strictSame([free.known, free.cost(MILLION), free.ceiling(1e6, 1e6), free.warnings], [true, 0, 0, []])
  t.equal((await pricingFor('scripted:script.json', { 'script.json': { input: 1, output: 2 } })).cost(MILLION), 3)
})

t.test('a price under the listed one is a warning that shows both', async (t) => {
  const warningsAt = async (output) =>
    (await pricingFor('anthropic:claude-sonnet-4-6', { 'claude-sonnet-4-6': { input: 3, output } })).warnings
  t.match(await warningsAt(1), [{ code: 'price_below_list', message: '(output $1 against $15,' }])
  t.strictSame(await warningsAt(15), [])
})

t.test('the advice for an unknown price holds no figure that could be pasted', async (t) => {
  const { warnings } = await pricingFor('anthropic:claude-next', undefined)
  t.match(warnings[0].message, /npm update @pydantic\/genai-prices.*"input": DOLLARS/)
  t.notMatch(warnings[0].message, /\d/)
})

t.test("OpenRouter's listed price is reserved doubled, or twice the highest charge, also after a resume", async (t) => {
  const usage = { input: 1000, output: 100, usd: 0.021 }
  const h = await served(t, () => ({ text: 'Hi', usage }), { protocol: 'chat', vendor: 'openrouter' })
  const flow = async () => {
    for (const name of ['a', 'b']) await agent(name, { prompt: 'go', maxOutputTokens: 100 })
  }
  const margins = async () =>
    (await h.records('start'))
      .filter(({ reserved }) => reserved)
      .map(({ reserved }) =>
        Math.round((1e6 * reserved.usd) / (reserved.input_tokens * 3.75 + reserved.output_tokens * 15)),
      )
  await h.run(flow)
  t.strictSame(await margins(), [2, 8])
  await h.crashAfter(({ id }) => id === 'a')
  await h.resume(flow)
  t.strictSame(await margins(), [2, 8])
})
