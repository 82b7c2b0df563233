import { agent, generate, receive, runTools, step } from 'stepbook'
import t from 'tap'
import { echo, echoTool, served } from '../support/agents.js'
import { mailHarness } from '../support/messages.js'
import { answerQuestion, sendMessage } from 'stepbook'

t.jobs = 4
const KEEP = { park: true, onChanged: 'keep' }

t.test('a changed step is refused with its id and both inputs', async (t) => {
  const h = mailHarness(t)
  const flowWith = (input) => () => step('price', input, () => 1).then(() => receive('m'))
  await h.run(flowWith({ since: new Date(0) }))
  const error = await h.resume(flowWith({ since: new Date(1) })).catch((error) => error)
  t.hasStrict(error, {
    code: 'changed_step',
    step: 'price',
    recorded: { since: new Date(0) },
    requested: { since: new Date(1) },
  })
})

t.test('finished steps stand with one warning, also for later resumes, and new work uses the new code', async (t) => {
  const h = mailHarness(t)
  const flowOf = (version) => async () => {
    const results = []
    while (results.length < 4) results.push(await step('turn', [version, await receive('m')], (input) => input.join()))
    return results
  }
  await h.run(flowOf('old'))
  for (const value of [1, 2]) await h.send('m', value)
  await h.resume(flowOf('old'))
  await h.send('m', 3)
  await h.resume(flowOf('new'), KEEP)
  await h.send('m', 4)
  t.strictSame((await h.resume(flowOf('new'))).output, ['old,1', 'old,2', 'new,3', 'new,4'])
  t.match(await h.records('warn'), { length: 1, 0: { code: 'steps_kept', kept: ['turn', 'turn#2'] } })
})

t.test('given at the start, it holds for every resume that does not say otherwise', async (t) => {
  const h = mailHarness(t)
  const flowOf = (version) => () => step('a', version, String).then(() => receive('m'))
  await h.run(flowOf(1), KEEP)
  await t.rejects(h.resume(flowOf(2), { onChanged: 'refuse' }), { code: 'changed_step' })
  t.match(await h.resume(flowOf(2)), { status: 'waiting' })
})

t.test('an open conversation goes on under the new prompt and tools, and runs the call that was shown', async (t) => {
  const h = await served(t, (_request, index) => (index === 1 ? echo('refund') : { text: `Reply ${index}.` }))
  const ran = []
  const flowOf = (system, changes) => async () => {
    for (;;) {
      const tools = [echoTool({ approve: true, once: true, ...changes }, ran)]
      await agent('reply', { system, prompt: await receive('m'), tools, thread: 'chat' })
    }
  }
  await h.run(flowOf('Be curt.'), KEEP)
  for (const text of ['Hello.', 'My money!']) await sendMessage('test', 'm', text, { dir: h.dir })
  t.match((await h.resume(flowOf('Be curt.'), KEEP)).waiting, [{ input: { text: 'refund' } }])

  const deployed = flowOf('Be kind.', { description: 'Repeats.' })
  await answerQuestion('test', 'approve', true, { dir: h.dir })
  t.match(await h.resume(deployed, KEEP), { waiting: [{ id: 'm#3' }] })
  t.strictSame(ran, ['refund'])
  t.equal(h.server.requests.length, 3)
  t.match(JSON.stringify(h.server.requests[2].body), /Be kind\./)
  t.match(JSON.stringify(h.server.requests[2].body), /Repeats\./)
  t.match(h.told(2).join(), /Hello\..*Reply 0\..*My money!/)
  t.strictSame(await h.warnings(), ['steps_kept'])
})

t.test(
  "a deploy that changes what needs approval neither skips an open one nor lends one call another's",
  async (t) => {
    const h = await served(
      t,
      (_request, index) => [echo('a'), echo('b'), echo('c'), echo('d')][index] ?? { text: 'Done.' },
    )
    const ran = []
    const flowOf = (approved) => () =>
      agent('a', { prompt: 'Go.', tools: [echoTool({ approve: ({ text }) => approved.includes(text) }, ran)] })
    await h.run(flowOf(['a', 'c']), KEEP)
    t.match((await h.resume(flowOf(['a', 'c']), { answers: { approve: true } })).waiting, [{ input: { text: 'c' } }])

    t.match((await h.resume(flowOf(['b', 'd']))).waiting, { length: 1, 0: { input: { text: 'c' } } })
    await answerQuestion('test', 'approve#2', false, { dir: h.dir })
    t.match((await h.resume(flowOf(['b', 'd']))).waiting, { length: 1, 0: { input: { text: 'd' } } })
    t.strictSame(ran, ['a', 'b'])
  },
)

t.test("a loop of one's own goes on too", async (t) => {
  const h = await served(t, (_request, index) => (index === 0 ? echo('x') : { text: 'Done.' }))
  const ran = []
  const flowOf = (system) => async () => {
    const [tools, messages] = [[echoTool({ approve: true }, ran)], [{ role: 'user', content: 'Go.' }]]
    const reply = await generate('think', { system, messages, tools })
    messages.push(reply.message, await runTools('act', reply.calls, tools))
    return (await generate('think', { system, messages, tools })).text
  }
  await h.run(flowOf('Old.'))
  t.match(await h.resume(flowOf('New.'), { ...KEEP, answers: { approve: true } }), { output: 'Done.' })
  t.strictSame([ran, h.server.requests.length], [['x'], 2])
})

t.test('a once step is not repeated, whether its input has changed or it has moved', async (t) => {
  const paid = []
  const pay = (order) => step('pay', order, (input) => paid.push(input), { once: true })
  const flowOf = (orders) => async () => {
    for (const order of orders) await pay(order)
    await receive('m')
  }
  const [changed, shifted, moved] = [mailHarness(t), mailHarness(t), mailHarness(t)]
  for (const h of [changed, shifted, moved]) await h.run(flowOf(['a', 'b']))
  paid.length = 0
  t.match(await changed.resume(flowOf(['A', 'B']), KEEP), { waiting: [{ kind: 'message' }] })
  t.match(await shifted.resume(flowOf(['new', 'a', 'b']), KEEP), { waiting: [{ id: 'pay#3', kind: 'decision' }] })
  t.match(await moved.resume(() => step('group', flowOf(['a'])), KEEP), {
    waiting: [{ id: 'group/pay', kind: 'decision' }],
  })
  t.strictSame(paid, [])
})

t.test('a step that a deploy has removed is waited for only once, and is still known to have run', async (t) => {
  const h = mailHarness(t)
  const pay = () => step('pay', () => 1, { once: true })
  await h.run(() => step('old', pay).then(() => receive('m')), KEEP)
  for (let resumes = 0; resumes < 2; resumes++) await h.resume(() => receive('m'))
  t.match(await h.records('warn'), { length: 1, 0: { code: 'unused_steps', dropped: ['old'] } })
  await h.send('m', 1)
  t.match(await h.resume(() => receive('m').then(pay)), { waiting: [{ id: 'pay', kind: 'decision' }] })
})
