import { setTimeout as wait } from 'node:timers/promises'
import { agent, ask, receive, sleep, step, z } from 'stepbook'
import t from 'tap'
import { echoTool } from '../support/agents.js'
import { gate, mailHarness } from '../support/messages.js'
import { until } from '../support/run.js'

t.jobs = 4

t.test('a live run takes answers while another branch works, and refuses one that does not fit', async (t) => {
  const h = mailHarness(t)
  const { opened, open } = gate()
  const running = h.live(() =>
    Promise.all([
      step('busy', () => opened),
      Promise.all([ask('a', 'How many?', { schema: z.int() }), ask('b', 'Why?')]).finally(open),
    ]),
  )
  await h.untilStarted('b')
  await t.rejects(h.answer('a', 'many'), { code: 'bad_answer' })
  await t.rejects(h.answer('busy', 1), { code: 'unknown_step', message: /a.*b/ })
  await Promise.all([h.answer('a', 3), h.answer('b', 'because')])
  t.strictSame((await running).output, [undefined, [3, 'because']])
  await t.rejects(h.answer('a', 4), { code: 'run_ended' })
})

t.test('a stopped run keeps one answer for each question, and an approval takes a reason', async (t) => {
  const turns = [{ calls: [{ name: 'test.echo', input: { text: 'hi' } }] }, { text: 'Done.' }]
  const h = mailHarness(t, { turns, envelope: { allowed_tools: ['test.echo'] } })
  const ran = []
  const flow = () => agent('a', { prompt: 'Go.', tools: [echoTool({ approve: true }, ran)] })
  await h.live(flow)
  await h.answer('approve', { approved: false, reason: 'too rude' })
  await t.rejects(h.answer('approve', true), { code: 'already_answered' })
  t.equal((await h.resume(flow)).output, 'Done.')
  t.strictSame(ran, [])
  t.match((await h.step('a/test.echo')).error.message, /too rude/)
})

t.test('an answer counts from when it was given, and a late one is refused', async (t) => {
  const flow = () => ask('q', 'Go on?', { schema: z.boolean(), timeoutSeconds: 1.5, default: true })
  const [inTime, late] = [mailHarness(t), mailHarness(t)]
  const { waiting, wakes_at } = await inTime.live(flow)
  await inTime.answer('q', false)
  t.match(waiting, [{ id: 'q', wakes_at, default: true }])
  await wait(Date.parse((await late.live(flow)).wakes_at) - Date.now() + 50)
  await t.rejects(late.answer('q', false), { code: 'late_answer' })
  t.strictSame([(await inTime.resume(flow)).output, (await late.resume(flow)).output], [false, true])
})

t.test('an answer that only the flow can find fault with leaves the question open', async (t) => {
  const h = mailHarness(t)
  const flow = () => ask('q', 'An even number?', { schema: z.int().refine((number) => number % 2 === 0) })
  await h.live(flow)
  await h.answer('q', 1)
  t.match(await h.resume(flow), { status: 'waiting' })
  t.match(await h.records('warn'), [{ code: 'bad_answer', value: 1 }])
  await h.answer('q', 2)
  t.equal((await h.resume(flow)).output, 2)
})

t.test('an answer in the inbox is not given to a question that has changed', async (t) => {
  const h = mailHarness(t)
  await h.live(() => ask('q', 'Pay $5?'))
  await h.answer('q', true)
  await t.rejects(
    h.resume(() => ask('q', 'Pay $500?')),
    { code: 'changed_step', step: 'q' },
  )
})

t.test(
  'a question that has lost a race is not listed, and can be answered for a flow that awaits it again',
  async (t) => {
    const h = mailHarness(t)
    const flow = async () => {
      const question = ask('q', 'Well?')
      await Promise.race([question, sleep('nap', 0)])
      return [await receive('m'), await question]
    }
    t.match((await h.run(flow)).waiting, { length: 1, 0: { id: 'm' } })
    await h.answer('q', 1)
    await h.send('m', 2)
    t.strictSame((await h.resume(flow)).output, [2, 1])
  },
)

t.test('a live run refuses an answer to a loser that it has asked anew', async (t) => {
  const h = mailHarness(t)
  const running = h.live(async () => {
    for (;;) if (await Promise.race([receive('m'), ask('close', 'Close it?')])) return 'closed'
  })
  await h.untilStarted('close')
  await h.send('m', false)
  await h.untilStarted('close#2')
  await until(async () => (await h.records('race')).length > 0)
  await t.rejects(h.answer('close', true), { code: 'unknown_step', message: /Choose from: close#2\./ })
  await h.answer('close#2', true)
  t.equal((await running).output, 'closed')
})
