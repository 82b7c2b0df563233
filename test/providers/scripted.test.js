import { agent } from 'stepbook'
import t from 'tap'
import { echo, echoTool } from '../support/agents.js'
import { harness } from '../support/run.js'

const say = (name) => agent(name, { prompt: 'go', tools: [echoTool()] })
const envelope = { allowed_tools: ['test.echo'] }

t.test('a script is metered, and keeps its position across a resume', async (t) => {
  const h = harness(t, { envelope, turns: [{ text: 'one' }, echo('x'), { text: 'two' }, { text: 'three' }] })
  const flow = async () => [await say('a'), await say('a'), await say('b')]
  const { output, spend } = await h.run(flow)
  t.same(output, ['one', 'two', 'three'])
  t.ok(spend.rounds === 4 && spend.input_tokens > 0 && spend.output_tokens > 0 && spend.usd === 0)
  await h.crashAfter(({ id, type }) => id === 'a#2/model#2' && type === 'start')
  t.same((await h.resume(flow)).output, output)
})

t.test('parallel agents each play their own turns, whichever is quicker', async (t) => {
  const turns = [
    { agent: 'slow', delay_seconds: 0.05, ...echo('x') },
    { agent: 'slow', text: 'slow' },
    { agent: 'quick#2', text: 'second' },
    { agent: 'quick', text: 'any', repeat: true },
  ]
  const flow = () => Promise.all(['slow', 'quick', 'quick', 'quick'].map(say))
  t.same((await harness(t, { envelope, turns }).run(flow)).output, ['slow', 'any', 'second', 'any'])
})

t.test('a script that has run out fails the step that asked', async (t) => {
  t.match(await harness(t, { envelope, turns: [] }).run(() => say('a')), { reason: /no turn left for a\/model/ })
})

t.test('a mistake in a script is reported with its location, before the flow starts', async (t) => {
  const h = harness(t, { turns: '[\n  { "txt": "hi" }\n]' })
  await t.rejects(
    h.run(() => t.fail('ran')),
    /script.json:2:5: unknown key "txt". Did you mean "text"/,
  )
})
