import t from 'tap'
import { withProviderFields } from '#lib/providers/fields.js'
import { codesOf } from '../support/model-server/client.js'

const BODY = { max_tokens: 100, reasoning: { summary: 'auto' }, thinking: { type: 'adaptive', display: 'summarized' } }
const apply = (fields) => withProviderFields(BODY, fields, 100)
const nested = (path, value) => path.split('.').reduceRight((inner, key) => ({ [key]: inner }), value)

t.test('a field that could raise the cap or replace the request is refused by name', async (t) => {
  const paths = `max_tokens max_completion_tokens max_output_tokens maxOutputTokens MAX_TOKENS max_new_tokens max_length
    max_tokens_to_sample n_predict n best_of options.num_predict extra_body.max_tokens extra_body.n reasoning.max_tokens
    extra_body.google.generation_config.candidateCount sampling_params.max_new_tokens
    model models messages input system instructions tools stream stream_options previous_response_id extra_body.model`
  for (const path of paths.split(/\s+/)) {
    const refusal = { code: 'bad_provider_field', message: `providerFields.${path} would`, failure: { billed: false } }
    for (const value of [5000, null]) t.throws(() => apply(nested(path, value)), refusal, `${path}: ${value}`)
  }
  t.throws(() => apply({ toJSON: () => ({ n: 2 }) }), { code: 'bad_provider_field' })
})

t.test('harmless fields with similar names pass', async (t) => {
  const fields = {
    top_k: 5,
    metadata: { model: 'mine' },
    provider: { max_price: { prompt: 1 } },
    guided_json: { properties: { n: { type: 'string', maxLength: 3 } } },
  }
  t.strictSame(apply(fields), { body: { ...BODY, ...fields }, warnings: [] })
})

t.test('objects merge, another type replaces, and null removes', async (t) => {
  t.strictSame(apply({ reasoning: { max_tokens: 50 } }).body.reasoning, { summary: 'auto', max_tokens: 50 })
  t.strictSame(apply({ thinking: { type: 'disabled' } }).body.thinking, { type: 'disabled' })
  t.strictSame(apply({ reasoning: { summary: null }, thinking: null }).body, { max_tokens: 100, reasoning: {} })
})

t.test('a field that changes the price is a warning', async (t) => {
  t.strictSame(codesOf(apply({ service_tier: 'priority', cache_control: null })), ['price_may_differ'])
})
