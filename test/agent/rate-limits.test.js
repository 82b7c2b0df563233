import { setTimeout as wait } from 'node:timers/promises'
import { agent, step } from 'stepbook'
import t from 'tap'
import { served } from '../support/agents.js'
import { harness, until, untilAborted } from '../support/run.js'

const REPLY = { parts: [{ type: 'text', text: 'ok' }], stop: 'end', usage: { inputTokens: 1, outputTokens: 1 } }
const many = (count, options) =>
  Promise.all(Array.from({ length: count }, () => agent('a', { prompt: 'Go.', maxOutputTokens: 100, ...options })))

t.test('all runs in the process share the concurrency of a model', async (t) => {
  let [inFlight, most] = [0, 0]
  const generate = async () => {
    most = Math.max(most, ++inFlight)
    await until(() => most >= 2)
    await wait(20)
    inFlight--
    return REPLY
  }
  const run = () => harness(t).run(() => many(4, { model: { name: 'test:shared', concurrency: 2, generate } }))
  t.match(await Promise.all([run(), run(), run()]), Array(3).fill({ status: 'completed' }))
  t.equal(most, 2)
})

t.test('a call that waits for a slot is neither recorded nor charged, and a stop frees the slots', async (t) => {
  const h = harness(t)
  let calls = 0
  const model = { name: 'test:one', concurrency: 1, generate: (request) => ++calls && untilAborted(null, request) }
  const stopping = new AbortController()
  const stopped = h.run(() => many(5, { model }), { signal: stopping.signal })
  await until(() => calls > 0)
  stopping.abort()
  t.match(await stopped, { status: 'interrupted', spend: { rounds: 1 } })
  t.equal((await h.records('start')).filter(({ kind }) => kind === 'model').length, 1)

  const resumed = await h.resume(() => many(5, { model: { ...model, generate: async () => REPLY } }))
  t.match(resumed, { status: 'completed', spend: { rounds: 6 } })
})

t.test('a call that waits for budget releases its slot to other calls', async (t) => {
  let [calls, isOtherDone] = [0, false]
  const generate = ({ step }) =>
    step.startsWith('tight') ? until(() => ++calls && isOtherDone).then(() => REPLY) : REPLY
  const model = { name: 'test:capped', concurrency: 2, generate }
  const tight = harness(t).run(() => step('tight', () => many(4, { model }), { limits: { max_output_tokens: 150 } }))
  await until(() => calls > 0)
  isOtherDone = await harness(t).run(() => many(1, { model }))
  t.match(await tight, { status: 'completed' })
})

t.test("requestsPerMinute holds back another run's call, also if its agent names the model", async (t) => {
  const h = await served(t, () => ({ text: 'ok' }), { config: { requestsPerMinute: 0.01 } })
  t.match(await h.run(() => many(1)), { status: 'completed' })
  const held = () => step('held', () => many(1, { model: h.server.model }), { timeoutSeconds: 0.5 })
  t.match(await h.run(held, { id: 'second' }), { error: { code: 'timeout' }, spend: { rounds: 0 } })
  t.equal(h.server.requests.length, 1)

  const model = { name: 'test:paced', requestsPerMinute: 6000, generate: async () => REPLY }
  t.match(await harness(t).run(() => many(5, { model })), { status: 'completed' }, 'each call gets its turn')
})

t.test('an invalid rate limit is rejected', async (t) => {
  for (const limit of [
    { concurrency: 0 },
    { concurrency: 1.5 },
    { requestsPerMinute: '9' },
    { requestsPerMinute: NaN },
  ]) {
    const model = { name: 'test:bad', generate: async () => REPLY, ...limit }
    await t.rejects(
      harness(t).run(() => many(1), { model }),
      { code: 'bad_model' },
    )
  }
})
