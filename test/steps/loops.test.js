import { setTimeout as wait } from 'node:timers/promises'
import { mapSteps, pollUntil, repeatUntil, retryUntil, sleep, step } from 'stepbook'
import { assertResumable, testFlow } from 'stepbook/testkit'
import t from 'tap'
import { harness, until, untilAborted } from '../support/run.js'

t.jobs = 4
const reject = (message) => Promise.reject(new Error(message))

t.test("retryUntil passes each check's feedback on, and running out carries the last value", async (t) => {
  const h = harness(t)
  const given = []
  const flow = (attempts) => () =>
    retryUntil('fix', {
      attempts,
      action: (feedback, attempt) => step('try', () => given.push(feedback) && attempt * 10),
      check: (value) => ({ pass: value >= 30, feedback: `${value} is low` }),
    })
  t.match((await h.run(flow(2))).error, { code: 'attempts_exhausted', value: 20, feedback: '20 is low' })
  t.equal((await h.resume(flow(5))).output, 30)
  t.strictSame(given, [undefined, '10 is low', '20 is low'])
  t.ok(await h.step('fix/try#3'))
})

t.test('retryUntil rejects a check that does not return { pass }', async (t) => {
  const flow = () => retryUntil('fix', { attempts: 2, action: () => 1, check: () => true })
  t.match((await testFlow(flow)).reason, /check must give { pass/)
})

t.test('repeatUntil carries its state and says why it stopped', async (t) => {
  const doubling = (times) => repeatUntil('double', { times, state: 1, action: (n) => n * 2, until: (n) => n >= 8 })
  t.same((await harness(t).run(async () => [await doubling(9), await doubling(2)])).output, [
    { state: 8, iterations: 3, stoppedBy: 'until' },
    { state: 4, iterations: 2, stoppedBy: 'times' },
  ])
})

t.test('pollUntil continues after polls that throw or return no result, and 0 is a result', async (t) => {
  const answers = [() => reject('down'), () => undefined, () => false, () => 0]
  const flow = () => pollUntil('job', { poll: () => answers.shift()(), everySeconds: 0.001, deadlineSeconds: 100 })
  t.equal((await testFlow(flow)).output, 0)
})

t.test('pollUntil gives up at its deadline even on a poll that hangs, after cleaning up', async (t) => {
  const h = harness(t)
  const options = { everySeconds: 0.01, deadlineSeconds: 0.1, onDeadline: () => 'cancelled' }
  const result = await h.run(() => pollUntil('job', { ...options, poll: (context) => untilAborted(null, context) }))
  t.match(result.error, { code: 'deadline', message: /no verdict by its deadline of 0.1 s. The last poll failed/ })
  t.equal((await h.step('job/on-deadline')).output, 'cancelled')
})

t.test('a deadline that passed while the run was stopped leaves one last poll', async (t) => {
  for (const verdict of ['done', undefined]) {
    const h = harness(t)
    const stop = new AbortController()
    let polls = 0
    const flow = () =>
      pollUntil('job', { poll: () => (polls++ ? verdict : undefined), everySeconds: 0.3, deadlineSeconds: 0.4 })
    await h.run(flow, { signal: stop.signal, onRecord: ({ id }) => id === 'job/wait' && stop.abort() })
    await wait(450)
    t.match(await h.resume(flow), verdict ? { output: verdict } : { error: { code: 'deadline' } })
    t.equal(polls, 2)
  }
})

t.test('mapSteps bounds its concurrency, and returns results in the order of the items', async (t) => {
  const h = harness(t)
  let [running, most] = [0, 0]
  const work = async (ms, { index }) => {
    most = Math.max(most, ++running)
    await step('inner', () => wait(ms))
    running--
    return index
  }
  t.same((await h.run(() => mapSteps('all', [30, 1, 20, 1, 1], work, { concurrency: 2 }))).output, [0, 1, 2, 3, 4])
  t.equal(most, 2)
  t.ok(await h.step('all/4/inner'))
})

t.test(
  'after a failure mapSteps starts no more, lets the rest finish, and one resume retries every failure',
  async (t) => {
    const h = harness(t)
    let broken = true
    const ran = []
    const work = async (item) => {
      ran.push(item)
      await step('first', () => wait(item * 15))
      return step('second', () => (broken && item < 2 ? reject(`item ${item}`) : item))
    }
    const flow = () => mapSteps('all', [0, 1, 2, 3], work, { concurrency: 3 })
    t.equal((await h.run(flow)).reason, 'item 0')
    broken = false
    t.same((await h.resume(flow)).output, [0, 1, 2, 3])
    t.same(ran, [0, 1, 2, 0, 1, 3])
  },
)

t.test('mapSteps collects failures if asked', async (t) => {
  const flow = () => mapSteps('all', [1, 2], (n) => (n === 1 ? reject('odd') : n), { collect: true })
  t.strictSame((await testFlow(flow)).output, [
    { ok: false, error: { message: 'odd' } },
    { ok: true, value: 2 },
  ])
})

t.test('with keys, an unfinished list may be reordered and added to, but a finished one may not change', async (t) => {
  const h = harness(t)
  const ran = []
  const flow = (items) => () => mapSteps('all', items, (item) => ran.push(item) && item, { key: (item) => item })
  await h.run(flow(['a', 'b']))
  await h.crashAfter()
  await t.rejects(h.resume(flow(['a'])), { code: 'changed_step' })
  await h.crashAfter(({ id }) => id === 'all/b')
  t.same((await h.resume(flow(['c', 'b', 'a']))).output, ['c', 'b', 'a'])
  t.same(ran, ['a', 'b', 'c'])
  t.match((await harness(t).run(flow(['a', 'a']))).reason, /two items have the key "a"/)
})

t.test('loops inside loops resume from every record', async (t) => {
  const tries = (state) =>
    retryUntil('tries', {
      attempts: 2,
      action: (_, attempt) =>
        pollUntil('work', { poll: () => `${state}${attempt}`, everySeconds: 60, deadlineSeconds: 600 }),
      check: (value) => sleep('rest', 60).then(() => ({ pass: value.endsWith('2') })),
    })
  const flow = () => mapSteps('items', ['x', 'y'], (state) => repeatUntil('rounds', { times: 2, state, action: tries }))
  t.same(
    (await testFlow(flow, { skipWaits: true })).output.map(({ state }) => state),
    ['x22', 'y22'],
  )
  t.ok((await assertResumable(flow, { skipWaits: true })) > 50)
})

t.test('a resumed sleep keeps its wake time', async (t) => {
  const h = harness(t)
  for (const start of [h.run, h.resume]) {
    const stop = new AbortController()
    const running = start(() => sleep('nap', 3e6), {
      signal: stop.signal,
      onRecord: ({ id }) => id === 'nap' && stop.abort(),
    })
    await until(() => stop.signal.aborted)
    t.equal((await running).status, 'interrupted')
    await wait(300)
  }
  const [first, second] = (await h.records('start')).map(({ wakes_at }) => Date.parse(wakes_at))
  t.ok(Math.abs(second - first) < 250 && first > Date.now() + 2.9e9)
})

t.test('a resume polls at least once before giving up, and continues under a later deadline', async (t) => {
  const h = harness(t)
  let polls = 0
  const flow = (deadlineSeconds, doneAt) => () =>
    pollUntil('job', { poll: () => ++polls >= doneAt && 'done', everySeconds: 0.02, deadlineSeconds })
  await h.run(flow(0.05, Infinity))
  await h.crashAfter(({ id }) => id === 'job/poll')
  polls = 0
  t.match([await h.resume(flow(0.05, Infinity)), polls], [{ error: { code: 'deadline' } }, 1])
  t.equal((await h.resume(flow(600, 4))).output, 'done')
})

t.test("pollUntil fails on its own limits, but continues after a poll's", async (t) => {
  const inner = (limits) => () => step('inner', () => step('deep', () => false), { limits })
  const options = { everySeconds: 0.01, deadlineSeconds: 0.1 }
  const run = (more) => harness(t).run(() => pollUntil('job', { ...options, ...more }))
  t.equal((await run({ poll: inner({}), limits: { max_steps: 2 }, deadlineSeconds: 99 })).error.code, 'limit')
  t.equal((await run({ poll: inner({ max_steps: 0 }) })).error.code, 'deadline')
})
