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
