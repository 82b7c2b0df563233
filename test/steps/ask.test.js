import { setTimeout as wait } from 'node:timers/promises'
import { agent, ask, sleep, step, z } from 'stepbook'
import t from 'tap'
import { echo, echoTool, served } from '../support/agents.js'
import { harness } from '../support/run.js'

t.jobs = 8

t.test('a question suspends only its own branch, and no catch or finally sees it', async (t) => {
  const h = harness(t)
  const seen = []
  const flow = () =>
    Promise.all([ask('name', 'Who?').finally(() => seen.push('finally')), step('slow', () => wait(1300, 'slow'))])
  t.match(await h.run(flow), { status: 'waiting', waiting: [{ id: 'name', kind: 'question', message: 'Who?' }] })
  t.same([seen, (await h.step('slow')).output], [[], 'slow'])
  t.same((await h.resume(flow, { answers: { name: 'Ada' } })).output, ['Ada', 'slow'])
})

t.test('an answer that fails its schema is refused, and the question stays open', async (t) => {
  const h = harness(t)
  const flow = () => ask('n', 'How many?', { schema: z.int().refine((n) => n % 2 === 0, 'must be even') })
  await h.run(flow)
  await t.rejects(h.resume(flow, { answers: { n: 'many' } }), { code: 'bad_answer' })
  t.equal((await h.resume(flow, { answers: { n: 3 } })).status, 'waiting')
  t.match(await h.records('warn'), [{ code: 'bad_answer', message: /must be even/ }])
  t.equal((await h.resume(flow, { answers: { n: 4 } })).output, 4)
})

t.test('an answer is not applied to a question that has since changed', async (t) => {
  const h = harness(t)
  await h.run(() => ask('ok', 'Pay 5?'))
  await t.rejects(
    h.resume(() => ask('ok', 'Pay 500?'), { answers: { ok: true } }),
    { code: 'changed_step' },
  )
})

t.test('a timeout keeps counting while the run is stopped, and returns the default or throws', async (t) => {
  const h = harness(t)
  const flow = () => ask('go', 'Go?', { timeoutSeconds: 3, default: 'no' })
  t.equal((await h.run(flow)).status, 'waiting')
  await wait(3000)
  t.equal((await h.resume(flow)).output, 'no')
  t.same(await h.warnings(), ['default_answer'])
  t.match(await harness(t).run(() => ask('go', 'Go?', { timeoutSeconds: 0.01 })), { error: { code: 'timeout' } })
})

t.test('a question that lost a race inside a finished step is no longer waited for', async (t) => {
  const result = await harness(t).run(async () => {
    await step('either', () => Promise.race([ask('lost', 'Well?'), sleep('nap', 0.01)]))
    await ask('real', 'Now?')
  })
  t.same(
    result.waiting.map(({ id }) => id),
    ['real'],
  )
})

t.test('each call that needs approval is answered on its own, and a denial goes to the model', async (t) => {
  const h = await served(t, [echo('free', 'risky 1', 'risky 2'), { text: 'done' }])
  const ran = []
  const flow = () => agent('a', { prompt: 'go', tools: [echoTool({ approve: ({ text }) => text !== 'free' }, ran)] })
  t.match(await h.run(flow), {
    waiting: [{ id: 'a/approve', message: /risky 1/ }, { id: 'a/approve#2' }],
    spend: { tool_calls: 1 },
  })
  t.match(await h.resume(flow, { answers: { 'a/approve': true } }), {
    waiting: { length: 1, 0: { id: 'a/approve#2' } },
  })
  t.match(await h.resume(flow, { answers: { 'a/approve#2': false } }), {
    output: 'done',
    spend: { tool_calls: 3, rounds: 2 },
  })
  t.same(ran, ['free', 'risky 1'])
  t.match(h.told(1).at(-1), /denied/)
})

t.test('no approval is requested for a call whose reply breaches the envelope', async (t) => {
  const h = await served(t, [echo('a', 'b')], { envelope: { max_tool_calls: 1 } })
  const result = await h.run(() => agent('a', { prompt: 'go', tools: [echoTool({ approve: true })] }))
  t.match(result, { status: 'aborted', reason: /^tool cap/ })
  t.notOk((await h.records('start')).some(({ kind }) => kind === 'ask'))
})
