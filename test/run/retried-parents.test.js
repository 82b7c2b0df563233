import { setTimeout as wait } from 'node:timers/promises'
import { agent, step } from 'stepbook'
import t from 'tap'
import { echo, echoTool, served } from '../support/agents.js'
import { harness, until, untilAborted } from '../support/run.js'

t.jobs = 4
const retried = (count, body, options) => () =>
  step('outer', body, { retries: { count, delaySeconds: 0.001 }, ...options })
const fail = (message = 'no') => Promise.reject(new Error(message))

/** A body that fails while its work is in flight, as soon as that has added to the list. */
const cutOffAt =
  (list, work) =>
  (_input, { signal }) => {
    const before = list.length
    return Promise.race([work(), until(() => signal.aborted || list.length > before).then(() => fail('cut off'))])
  }

t.test("model calls that a parent's failure cut off stay charged, across its retries and a resume", async (t) => {
  const h = await served(t, () => ({ hang: true }), { envelope: { max_rounds: 4 } })
  const flow = retried(
    2,
    cutOffAt(h.server.requests, () => agent('a', { prompt: 'go' })),
  )
  t.match(await h.run(flow), { status: 'failed', spend: { rounds: 3 } })
  t.match(await h.resume(flow), { status: 'aborted', spend: { rounds: 4 } })
  t.ok(h.server.tally.rounds <= 4)
})

t.test("an agent's limits count the calls of its parent's earlier attempts", async (t) => {
  const h = await served(t, () => ({ hang: true }))
  const flow = retried(
    3,
    cutOffAt(h.server.requests, () => agent('a', { prompt: 'go', limits: { max_rounds: 1 } })),
  )
  t.match(await h.run(flow), { error: { code: 'limit' }, spend: { rounds: 1 } })
})

t.test('a tool error that the model has answered is not run again by a retry', async (t) => {
  const h = await served(t, [echo('x'), echo('x'), { status: 400 }, { text: 'done' }])
  let runs = 0
  const deploy = echoTool({ run: () => (++runs === 1 ? fail() : 'deployed') })
  t.equal((await h.run(retried(1, () => agent('a', { prompt: 'go', tools: [deploy] })))).output, 'done')
  t.equal(runs, 2)
  t.same(h.told(3), h.told(2))
})

t.test('a tool that is run again is charged again, though it has steps inside', async (t) => {
  const h = await served(t, [echo('x')], { envelope: { max_tool_calls: 1 } })
  const begun = []
  const slow = echoTool({ run: () => step('inner', (...args) => (begun.push('inner'), untilAborted(...args))) })
  const flow = retried(
    3,
    cutOffAt(begun, () => agent('a', { prompt: 'go', tools: [slow] })),
  )
  t.match(await h.run(flow), { status: 'aborted', reason: /^tool cap/ })
})

t.test('a once step that a retry asks for with another input stops the run instead of running again', async (t) => {
  const charged = []
  const body = (_, { attempt }) => step('charge', attempt, (n) => charged.push(n), { once: true }).then(() => fail())
  await t.rejects(harness(t).run(retried(1, body)), { code: 'changed_step' })
  t.same(charged, [1])
})

t.test('a finally that ran in an earlier attempt still makes a resume wait', async (t) => {
  const h = harness(t)
  const flow = retried(1, () => step('use', () => fail()).finally(() => step('destroy', () => 1)))
  await h.run(flow)
  t.match(await h.resume(flow), { waiting: [{ id: 'outer/use', message: /outer\/destroy/ }] })
})

t.test('an attempt that timed out has a moment to end before the next begins', async (t) => {
  const events = []
  async function body(input, context) {
    events.push(`+${context.attempt}`)
    if (context.attempt === 1) await untilAborted(input, context).catch(() => wait(50))
    events.push(`-${context.attempt}`)
  }
  await harness(t).run(retried(1, body, { timeoutSeconds: 0.1 }))
  t.equal(events.join(' '), '+1 -1 +2 -2')
})

t.test("an error of the user's own is retried whatever its code", async (t) => {
  const body = (_, { attempt }) =>
    attempt > 1 ? attempt : Promise.reject(Object.assign(new Error(), { code: 'limit' }))
  t.equal((await harness(t).run(retried(1, body))).output, 2)
})
