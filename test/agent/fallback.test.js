import t from 'tap'
import { agent, generate } from 'stepbook'
import { configOf, echo, echoTool, QUICK_RETRIES } from '../support/agents.js'
import { modelServer } from '../support/model-server.js'
import { harness } from '../support/run.js'

async function setUp(t, firstTurns, secondTurns, envelope) {
  const first = await modelServer(t, { protocol: 'anthropic', reply: firstTurns })
  const second = await modelServer(t, { protocol: 'responses', reply: secondTurns })
  const h = harness(t, { envelope: { allowed_tools: ['test.echo'], ...envelope } })
  return { ...h, first, second, model: [configOf(first), configOf(second)] }
}

t.test('each call falls back by itself, and the second model sees what the first has done', async (t) => {
  const h = await setUp(
    t,
    [{ ...echo('refund'), reasoning: 'Hm.' }, { status: 529, headers: { 'retry-after': '500' } }, { text: 'Done.' }],
    [echo('mail')],
  )
  const ran = []
  const { output, spend } = await h.run(() =>
    agent('a', { prompt: 'Go.', tools: [echoTool({}, ran)], model: h.model, retries: 0 }),
  )
  t.same([output, ran, spend.rounds], ['Done.', ['refund', 'mail'], 3])
  t.match(h.second.requests[0].messages, [
    { text: 'Go.' },
    { calls: [{ input: { text: 'refund' } }] },
    { text: 'refund' },
  ])
  t.same([h.first.rejections, h.second.rejections, await h.warnings()], [[], [], ['model_fallback']])
  t.has(await h.step('a/model#2'), { model: h.second.model, output: { model: h.second.model } })
  t.has(await h.records('attempt'), [{ model: h.first.model, retry_in_seconds: 0 }])
})

t.test('when all have failed it retries from the top, but only if a failure might pass', async (t) => {
  const ask = ({ model }) => generate('g', { prompt: 'Hi', model, retries: QUICK_RETRIES })
  const passing = await setUp(t, [{ status: 500 }, { text: 'Back.' }], [{ status: 402 }])
  t.has(await passing.run(() => ask(passing)), { output: { text: 'Back.' } })
  const lasting = await setUp(t, [{ status: 401 }], [{ status: 402 }])
  t.has(await lasting.run(() => ask(lasting)), { error: { code: 'quota' } })
  t.equal(lasting.first.requests.length, 1)
})

t.test('a call that was cut off is paid for beside its fallback, under the same caps', async (t) => {
  const h = await setUp(t, [{ text: 'Ha', cut: true }], [{ text: 'Whole.' }], { max_rounds: 1 })
  t.match(await h.run(() => generate('g', { prompt: 'Hi', model: h.model })), {
    status: 'aborted',
    reason: /^round cap/,
  })
  t.same(h.second.requests, [])
})

t.test('a fallback that could not be called is refused before the first call', async (t) => {
  const h = await setUp(t, [], [], { max_usd: 1 })
  const model = [h.model[0], { name: 'local:unpriced', baseUrl: h.second.url }]
  await t.rejects(
    h.run(() => generate('g', { prompt: 'Hi', model })),
    { code: 'unknown_price', message: /local:unpriced/ },
  )
  t.same(h.first.requests, [])
})

t.test("a run's own list is journaled, so that a resume still falls back", async (t) => {
  const h = harness(t, { files: { 'one.json': [], 'two.json': [{ text: 'Second.', repeat: true }] } })
  const model = ['one', 'two'].map((name) => `scripted:${h.workspace}/${name}.json`)
  const flow = () => agent('a', { prompt: 'Hi' })
  t.has(await h.run(flow, { model }), { output: 'Second.' })
  await h.crashAfter(({ type }) => type === 'run')
  t.has(await h.resume(flow), { output: 'Second.' })
  await h.crashAfter(({ type }) => type === 'run')
  t.has(await h.resume(flow, { model: model[0] }), { error: { code: 'script_ended' } })
})
