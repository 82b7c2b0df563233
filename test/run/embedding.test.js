import { createHook } from 'node:async_hooks'
import fs from 'node:fs'
import { ask, listRuns, step, z } from 'stepbook'
import t from 'tap'
import { harness, until, untilAborted } from '../support/run.js'

const refund = () => ask('approve', 'Refund?', { schema: z.boolean() })

t.test('a program finds an open question, and only the whole id of its run answers it, once', async (t) => {
  const h = harness(t)
  t.same(await listRuns({ dir: h.dir }), [])
  await h.run(refund, { id: 'order-12' })
  t.match(await listRuns({ dir: h.dir }), [
    { id: 'order-12', flow: 'refund', status: 'waiting', waiting: [{ id: 'approve', message: 'Refund?' }] },
  ])

  const answer = (id, approve) => h.resume(refund, { id, answers: { approve } })
  await t.rejects(answer('order-1', true), { code: 'no_such_run' })
  t.match(await answer('order-12', false), { status: 'completed', output: false })
  await t.rejects(answer('order-12', true), { code: 'completed_run', message: /approve can be neither answered/ })
  await t.rejects(h.resume(refund, { id: 'order-12', retry: ['approve'] }), { code: 'completed_run' })
  t.equal((await h.resume(refund, { id: 'order-12' })).output, false)
})

t.test('one signal stops many runs, and the list tells which to resume', async (t) => {
  const h = harness(t)
  const warnings = t.capture(process, 'emitWarning')
  const stop = new AbortController()
  const ids = Array.from({ length: 12 }, (_, index) => `r${index}`)
  let working = 0
  const flow = () => step('work', (...args) => (working++, untilAborted(...args)))
  const runs = ids.map((id) => h.run(flow, { id, signal: stop.signal }))
  const statuses = async () => (await listRuns({ dir: h.dir })).map(({ status }) => status)
  await until(async () => working === ids.length && (await statuses()).length === ids.length)
  t.same(new Set(await statuses()), new Set(['running']))

  stop.abort()
  t.same(new Set((await Promise.all(runs)).map(({ reason }) => reason)), new Set(['its program stopped it']))
  t.same(
    await statuses(),
    ids.map(() => 'interrupted'),
  )
  t.same(warnings(), [])
})

t.test('an input with many faults is refused with the first of them and a count', async (t) => {
  const flow = { default: () => t.fail('ran'), input: z.array(z.number()) }
  await t.rejects(harness(t).run(flow, { input: Array(500).fill('x') }), { message: /\[19\]: .*\nand 480 more$/ })
})

t.test('an option that is misspelt or of the wrong type is refused, not ignored', async (t) => {
  const h = harness(t)
  const refused = (result, message) => t.rejects(result, { name: 'Refusal', code: 'bad_option', message })
  const flow = () => t.fail('ran')
  await refused(h.run(flow, { workSpace: '.' }), /runFlow: unknown key "workSpace". Did you mean "workspace"/)
  await refused(h.run(flow, { id: 17 }), /"id" is 17: it must be text/)
  await refused(h.run(flow, { model: { apiKey: 'hunter2' } }), /^(?!.*hunter2).*"model.name" is missing/)
  t.notOk(fs.existsSync(h.dir))

  await h.run(() => 1)
  await refused(h.resume(flow, { answer: { approve: true } }), /Did you mean "answers"/)
  await refused(h.resume(flow, { retry: 'post' }), /"retry" is "post": it must be a list/)
})

t.test('a resume that is refused in mid-replay leaves no timer to keep it in memory', async (t) => {
  const h = harness(t)
  const flow = () => step('outer', () => step('large', () => 'x'.repeat(300_000)).then(() => step('next', () => 1)))
  await h.run(flow)
  await h.crashAfter(({ id }) => id === 'outer/next')
  fs.rmSync(`${h.folder}/values`, { recursive: true })

  const timers = []
  const hook = createHook({ init: (_id, type, _cause, timer) => type === 'Timeout' && timers.push(timer) }).enable()
  const error = await h.resume(flow).catch((error) => error)
  hook.disable()
  t.equal(error.code, 'damaged_journal')
  t.ok(timers.length > 0 && timers.every((timer) => timer._destroyed))
})

t.test('the options that started a run also resume it, but another input is refused', async (t) => {
  const h = harness(t)
  const flow = { input: z.object({ n: z.int(), tag: z.string().default('x') }), default: () => ask('go', 'Go?') }
  const options = { input: { n: 1 }, snapshots: false }
  await h.run(flow, options)
  await t.rejects(h.resume(flow, { input: { n: 2 } }), { code: 'bad_input', message: /began with another input/ })
  await t.rejects(h.resume(flow, { snapshots: true }), { code: 'bad_option', message: /began with snapshots off/ })
  t.equal((await h.resume(flow, { ...options, answers: { go: 'yes' } })).output, 'yes')
  await t.rejects(h.resume(flow, { input: { n: 2 } }), { code: 'bad_input' }, 'also once it has completed')
})
