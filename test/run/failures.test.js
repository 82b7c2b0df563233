import { setTimeout as wait } from 'node:timers/promises'
import { step } from 'stepbook'
import t from 'tap'
import { harness } from '../support/run.js'

/** Steps that fail while `broken` is set, and note each time that they run. */
function world() {
  const state = { broken: true, ran: [] }
  state.good = (name) => step(name, () => state.ran.push(name) && name)
  state.bad = (name, options) =>
    step(name, () => (state.ran.push(name), state.broken ? Promise.reject(new Error(name)) : name), options)
  state.mend = () => Object.assign(state, { broken: false, ran: [] })
  return state
}

t.test('a resume reopens only the steps that the fatal error passed through', async (t) => {
  const [h, w] = [harness(t), world()]
  const flow = async () => {
    const caught = await w.bad('caught').catch(({ message }) => `caught ${message}`)
    return [caught, await step('outer', async () => [await w.good('fine'), await w.bad('fatal')])]
  }
  t.match(await h.run(flow), { status: 'failed', reason: 'fatal', error: Error })
  w.mend()
  t.same((await h.resume(flow)).output, ['caught caught', ['fine', 'fatal']])
  t.same(w.ran, ['fatal'])
  t.same((await h.records('resume'))[0].reopened, ['outer', 'outer/fatal'])
})

t.test('an error is followed through the errors that wrap it', async (t) => {
  const [h, w] = [harness(t), world()]
  const flow = () =>
    Promise.any([w.bad('a'), w.bad('b')]).catch((cause) => Promise.reject(new Error('both', { cause })))
  await h.run(flow)
  w.mend()
  t.equal((await h.resume(flow)).output, 'a')
})

t.test('siblings that failed in the same instant are all reopened by one resume', async (t) => {
  const [h, w] = [harness(t), world()]
  const flow = () => step('outer', () => Promise.all(['a', 'b', 'c'].map((name) => w.bad(name))))
  await h.run(flow)
  w.mend()
  t.same((await h.resume(flow)).output, ['a', 'b', 'c'])
})

t.test('a flow that failed in its own code resumes after the fix without redoing anything', async (t) => {
  const [h, w] = [harness(t), world()]
  t.equal((await h.run(async () => (await w.good('a')).nope())).status, 'failed')
  t.equal((await h.resume(async () => (await w.good('a')).toUpperCase())).output, 'A')
  t.same(w.ran, ['a'])
})

t.test('after a finally has run a step, the failed one waits for permission to retry', async (t) => {
  const [h, w] = [harness(t), world()]
  const flow = () => w.bad('train').finally(() => w.good('destroy'))
  await h.run(flow)
  w.mend()
  for (let again = 0; again < 2; again++) {
    t.match(await h.resume(flow), { status: 'waiting', waiting: [{ id: 'train', message: /destroy.*fork/ }] })
  }
  t.same(w.ran, [])
  t.equal((await h.resume(flow, { retry: ['train'] })).output, 'train')
  t.same(w.ran, ['train'])
})

t.test('a step that was already under way, or did not know of the failure, is no reason to wait', async (t) => {
  const [h, w] = [harness(t), world()]
  const flow = () =>
    Promise.all([step('slow', () => wait(30)), w.good('quick').then(() => w.good('next')), w.bad('fatal')])
  await h.run(flow)
  w.mend()
  t.equal((await h.resume(flow)).status, 'completed')
  t.same(w.ran, ['fatal'])
})

t.test('a once step that failed waits for a retry or an answer', async (t) => {
  const [h, w] = [harness(t), world()]
  const flow = () => step('outer', () => w.bad('charge', { once: true }))
  await h.run(flow)
  w.mend()
  t.match(await h.resume(flow), { status: 'waiting', waiting: [{ id: 'outer/charge', kind: 'decision' }] })
  t.same((await h.resume(flow, { answers: { charge: { receipt: 7 } } })).output, { receipt: 7 })
  t.same(w.ran, [])
})

t.test('a caught failure can be retried by name, and a fatal one kept', async (t) => {
  const [h, w] = [harness(t), world()]
  await h.run(() => w.bad('a').catch(() => Promise.reject(new Error('gave up'))))
  w.mend()
  t.equal((await h.resume(() => w.bad('a'))).status, 'failed')
  t.equal((await h.resume(() => w.bad('a'), { keep: ['a'] })).status, 'failed')
  t.same(w.ran, [])
  t.equal((await h.resume(() => w.bad('a'), { retry: ['a'] })).output, 'a')
})

t.test('a decision about a step that is finished, unknown or ambiguous is refused', async (t) => {
  const [h, w] = [harness(t), world()]
  const flow = async () => {
    await w.good('done')
    for (const parent of ['p', 'q']) await step(parent, () => w.bad('x')).catch(() => {})
    throw new Error('stop')
  }
  await h.run(flow)
  await t.rejects(h.resume(flow, { retry: ['done'] }), /"done" is not a step that failed.*Choose from: p, p\/x/)
  await t.rejects(h.resume(flow, { keep: ['nope'] }), { code: 'unknown_step' })
  await t.rejects(h.resume(flow, { retry: ['x'] }), /could be p\/x, q\/x/)
})

t.test('failures that other branches had not yet acted on are reopened by the same resume', async (t) => {
  const [h, w] = [harness(t), world()]
  const flow = () =>
    Promise.all([10, 200, 400].map((ms) => step('branch', ms, () => w.bad('call').finally(() => wait(ms)))))
  await h.run(flow)
  w.mend()
  t.equal((await h.resume(flow)).status, 'completed')
})

t.test('two failed once steps are decided together', async (t) => {
  const [h, w] = [harness(t), world()]
  const flow = () => Promise.any(['a', 'b'].map((name) => w.bad(name, { once: true })))
  await h.run(flow)
  w.mend()
  t.match(await h.resume(flow, { retry: ['a'] }), { waiting: [{ id: 'a' }, { id: 'b' }] })
  t.equal((await h.resume(flow, { retry: ['a'], answers: { b: 1 } })).status, 'completed')
  t.same(w.ran, ['a'])
})
