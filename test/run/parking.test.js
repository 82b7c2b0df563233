import { execFileSync } from 'node:child_process'
import { setTimeout as wait } from 'node:timers/promises'
import { agent, ask, enqueueFlow, listRuns, onStop, pollUntil, receive, sleep, step, z } from 'stepbook'
import t from 'tap'
import { WALL_CLOCK } from '#lib/run/engine/clock.js'
import { startRun } from '#lib/run/index.js'
import { echoTool } from '../support/agents.js'
import { CHECKOUT, NODE } from '../support/cli.js'
import { DAY, mailHarness } from '../support/messages.js'
import { ROOMY, scratch, untilAborted } from '../support/run.js'

t.jobs = 4
const fail = () => Promise.reject(new Error('down'))
const daysTo = (time) => Math.round((Date.parse(time) - Date.now()) / 1000 / DAY)

const WAITS = {
  sleep: () => sleep('nap', 3 * DAY),
  poll: () => pollUntil('job', { poll: () => false, everySeconds: 3 * DAY, deadlineSeconds: 9 * DAY }),
  backoff: () => step('call', fail, { retries: { count: 1, delaySeconds: 9 * DAY, maxDelaySeconds: 3.4 * DAY } }),
  question: () => ask('q', 'Well?', { timeoutSeconds: 3 * DAY }),
  message: () => Promise.all([receive('m', { timeoutSeconds: 3 * DAY }), sleep('longer', 5 * DAY)]),
}

for (const [what, flow] of Object.entries(WAITS)) {
  t.test(`a run parks for a ${what}, says when it wakes, and keeps that time`, async (t) => {
    const h = mailHarness(t)
    const { status, wakes_at, waiting } = await h.run(flow)
    t.equal(status, 'waiting')
    t.ok(what === 'backoff' ? [2, 3].includes(daysTo(wakes_at)) : daysTo(wakes_at) === 3)
    t.match(waiting, [{ wakes_at }])
    t.match(await h.overview(), { status: 'waiting', wakes_at })
    t.ok(Math.abs(Date.parse((await h.resume(flow)).wakes_at) - Date.parse(wakes_at)) < 1000)
  })
}

t.test('the process is kept without park, for a short backoff, for other work, and inside a once step', async (t) => {
  let calls = 0
  const flows = [
    [() => sleep('nap', 0.2), { park: false }],
    [() => step('call', () => (calls++ ? undefined : fail()), { retries: { count: 1, delaySeconds: 0.2 } })],
    [() => Promise.all([sleep('nap', 0.1), step('work', () => wait(300))])],
    [() => step('pay', () => sleep('nap', 0.2), { once: true })],
  ]
  for (const [flow, options] of flows) t.match(await mailHarness(t).run(flow, options), { status: 'completed' })
})

t.test('a tool that is parked in the middle is one tool call', async (t) => {
  const turns = [{ calls: [{ name: 'test.echo', input: { text: 'hi' } }] }, { text: 'Done.' }]
  const h = mailHarness(t, { turns, envelope: { allowed_tools: ['test.echo'], max_tool_calls: 1 } })
  const flow = () => agent('a', { prompt: 'Go.', tools: [echoTool({ run: () => receive('m') })] })
  await h.run(flow)
  await h.send('m', 'here')
  t.match(await h.resume(flow), { output: 'Done.', spend: { tool_calls: 1 } })
})

/** Runs a flow on a clock that would wait for an hour before it took a run for idle. */
function withEndlessPatience(h, flow) {
  const testHooks = { clock: { ...WALL_CLOCK, patienceSeconds: 3600 } }
  return startRun(flow, { dir: h.dir, envelope: ROOMY, park: true }, { testHooks })
}

t.test('a run whose code is all waiting for steps ends at once', async (t) => {
  const flows = [
    () => ask('q', 'Well?'),
    async () => [await step('first', () => wait(60)), await receive('m', { timeoutSeconds: DAY })],
    async () => [await step('first', () => 1), await step('outer', async () => ask('q', 'Well?'))],
    () => Promise.race([ask('q', 'Well?').then(String), sleep('nap', DAY)]),
    () => Promise.all([ask('a', 'A?'), ask('b', 'B?')]),
  ]
  for (const flow of flows) t.match(await withEndlessPatience(mailHarness(t), flow), { status: 'waiting' })
})

t.test('time in which the event loop was blocked does not count as waiting for a branch', async (t) => {
  const h = mailHarness(t)
  const block = () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1100)
  await h.run(() => Promise.all([ask('q', 'Well?'), wait(20).then(block), wait(200).then(() => step('late', () => 1))]))
  t.ok(await h.step('late'))
})

t.test('a branch that may be busy outside any step is waited for', async (t) => {
  const branch = () => wait(200).then(() => step('late', () => 1))
  const flows = [
    () => Promise.all([sleep('nap', DAY), ask('q', 'Well?'), branch()]),
    async () => {
      const [question, work] = [ask('q', 'Well?'), branch()]
      await question
      await work
    },
    () => Promise.all([sleep('nap', DAY), step('first', () => 1).then(branch)]),
    async () => {
      const nap = sleep('nap', DAY)
      await branch()
      await nap
    },
  ]
  for (const flow of flows) {
    const h = mailHarness(t)
    t.match(await h.run(flow), { status: 'waiting' })
    t.ok(await h.step('late'))
  }
})

t.test('a parked run leaves no timer, descriptor or memory behind', async (t) => {
  const program = `
    import fs from 'node:fs'
    import { receive, runFlow, sleep } from 'stepbook'
    const held = []
    const flow = () => { const state = {}; held.push(new WeakRef(state)); return Promise.race([receive('m'), sleep('nap', 9999)]).then(() => state) }
    const park = () => runFlow(flow, { park: true, dir: process.argv[1], envelope: ${JSON.stringify(ROOMY)} })
    const descriptors = () => fs.readdirSync('/dev/fd').length
    await park()
    const before = descriptors()
    for (let count = 0; count < 10; count++) await park()
    await new Promise((resolve) => setTimeout(resolve, 100))
    gc()
    console.log(descriptors() - before, held.filter((each) => each.deref()).length)`
  const [command, ...args] = [...NODE, '--expose-gc', '--input-type=module', '--eval', program, scratch(t)]
  t.equal(execFileSync(command, args, { cwd: CHECKOUT, encoding: 'utf8' }), '0 0\n')
})

t.test('runs are found by status, tags and flow', async (t) => {
  const h = mailHarness(t)
  const chat = () => receive('m')
  await h.run(chat, { id: 'a', tags: { customer: 'a', plan: 'free' } })
  await h.run(chat, { id: 'b', tags: { customer: 'b', plan: 'free' } })
  await h.run(function job() {}, { id: 'c' })
  const ids = async (filter) => (await listRuns({ dir: h.dir, ...filter })).map(({ id }) => id).sort()
  t.strictSame(await ids({ tags: { plan: 'free', customer: 'b' } }), ['b'])
  t.strictSame(await ids({ status: 'waiting' }), ['a', 'b'])
  t.strictSame(await ids({ status: ['completed', 'failed'], flow: 'job' }), ['c'])
  t.strictSame(await ids({ status: 'completed', flow: 'chat' }), [])
  await t.rejects(ids({ status: 'parked' }), { code: 'bad_option' })
  await t.rejects(h.run(chat, { id: 'd', tags: { plan: 1 } }), { code: 'bad_option' })
  await t.rejects(h.resume(chat, { id: 'a', tags: { plan: 'paid' } }), { code: 'bad_option' })
})

t.test('a run is enqueued without being run, and only once', async (t) => {
  const h = mailHarness(t)
  const flow = { default: ({ n }) => step('double', () => n * 2), input: z.object({ n: z.int() }) }
  const enqueue = (n) => enqueueFlow(flow, { id: 'test', dir: h.dir, envelope: ROOMY, input: { n } })
  await t.rejects(enqueue('x'), { code: 'bad_input' })
  const outcomes = await Promise.allSettled([enqueue(2), enqueue(2), enqueue(2)])
  t.strictSame(outcomes.map(({ value, reason }) => value ?? reason.code).sort(), ['run_exists', 'run_exists', 'test'])
  t.strictSame(await h.records('step'), [])
  t.equal((await h.resume(flow)).output, 4)
})

t.test('a live run is cancelled after its handlers, for good', async (t) => {
  const h = mailHarness(t)
  const cleaned = []
  const flow = () => {
    onStop('clean', () => cleaned.push('flow'))
    return step('work', untilAborted)
  }
  const running = h.live(flow)
  await h.untilStarted('work')
  t.equal(await h.cancel(), 'cancelled')
  t.match(await running, { status: 'cancelled', reason: String })
  t.match(await h.resume(flow), { status: 'cancelled' })
  t.strictSame(cleaned, ['flow'])
  t.equal(await h.cancel(), 'cancelled')
  await t.rejects(h.send('m', 1), { code: 'run_ended' })
})

t.test('a stopped run with no handlers to run is cancelled without its flow', async (t) => {
  for (const flow of [() => receive('other'), fail]) {
    const h = mailHarness(t)
    await h.run(flow)
    await h.send('m', 1)
    t.equal(await h.cancel(), 'cancelled')
    t.strictSame(await h.warnings(), ['unread_messages'])
  }
  const h = mailHarness(t)
  await h.run(() => 1)
  await t.rejects(h.cancel(), { code: 'run_ended' })
})

t.test("a parked run's handlers are run by whoever has its flow, and nothing else is", async (t) => {
  const h = mailHarness(t)
  const did = []
  const flow = () =>
    step('job', async () => {
      const job = await step('submit', () => did.push('submit'))
      onStop('withdraw', () => did.push(`withdraw ${job}`))
      did.push(await receive('m'))
    })
  await h.run(flow)
  await h.send('m', 'go on')
  t.equal(await h.cancel(), 'waiting')
  t.match(await h.resume(flow), { status: 'cancelled' })
  t.strictSame(did, ['submit', 'withdraw 1'])
})
