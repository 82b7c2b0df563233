import { agent, ModelError } from 'stepbook'
import t from 'tap'
import { harness } from '../support/run.js'

const parts = [{ type: 'text', text: 'Hi' }]
const envelope = { max_usd: 1, prices: { 'mine:1': { input: 1, output: 1 } } }

async function ask(t, generate) {
  const h = harness(t, { envelope })
  const model = { name: 'mine:1', generate }
  const result = await h.run(() => agent('a', { prompt: 'go', maxOutputTokens: 100 }), { model })
  return { ...result, warnings: await h.warnings() }
}

t.test('usage that cannot be counted is estimated, with a warning, and is never free', async (t) => {
  for (const usage of [
    { input_tokens: 3, output_tokens: 2 },
    { inputTokens: NaN, outputTokens: 2 },
    { inputTokens: 3, outputTokens: 2, usd: -1 },
  ]) {
    const { output, spend, warnings } = await ask(t, () => ({ parts, stop: 'end', usage }))
    t.equal(output, 'Hi')
    t.ok(spend.input_tokens > 0 && spend.output_tokens > 0 && spend.usd > 0)
    t.same(warnings, ['bad_usage', 'usage_estimated'])
  }
})

t.test('a failure whose usage cannot be counted keeps its whole reservation', async (t) => {
  const error = new ModelError('stream_cut', 'cut', { transient: false, billed: true, usage: {} })
  t.match(await ask(t, () => Promise.reject(error)), { error: { code: 'stream_cut' }, spend: { output_tokens: 100 } })
})

t.test('a reply of another shape is an error that says what is wrong, not an answer', async (t) => {
  for (const [reply, message] of [
    ['Hi', /generate must return \{ parts, stop, usage \}/],
    [{ parts, stop: 'max_tokens' }, /stop: .*"length"/],
    [{ parts: [{ type: 'text', content: 'Hi' }], stop: 'end' }, /parts\[0\]\.text/],
  ]) {
    t.match(await ask(t, () => reply), { error: { code: 'bad_reply', message }, spend: { rounds: 1 } })
  }
})
