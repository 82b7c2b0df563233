import { agent, tool, z } from 'stepbook'
import { scriptedModel, testFlow } from 'stepbook/testkit'
import t from 'tap'

const answer = (output, text) =>
  testFlow(() => agent('a', { prompt: 'Go', output }), { model: scriptedModel(text ? [{ text }] : []) })

t.test('a schema that accepts anything, or that no JSON can match, is rejected before a round is spent', async (t) => {
  for (const [schema, reason] of [
    [{ n: z.int() }, /Wrap its fields in z\.object\(\)/],
    [{ type: z.string() }, /Wrap its fields/],
    [{ type: 'object', properties: { n: z.int() } }, /Wrap its fields/],
    [{ n: 'number' }, /has no "type", so any value would fit/],
    [z.object({ when: z.array(z.date()) }), /z\.date\(\) never takes\. Use z\.iso\.datetime\(\)/],
    [z.object({ seen: z.set(z.int()).optional() }), /z\.set\(\) never takes/],
  ]) {
    t.match(await answer(schema), { status: 'failed', reason, spend: { rounds: 0 } })
    const odd = tool({ name: 'odd', description: 'Odd.', input: schema, run: () => 1 })
    const result = await testFlow(() => agent('a', { prompt: 'Go', tools: [odd] }), { model: scriptedModel([]) })
    t.match(result, { status: 'failed', reason, spend: { rounds: 0 } })
  }
})

t.test('a date schema that can be parsed from text is accepted', async (t) => {
  for (const when of [z.coerce.date(), z.preprocess((text) => new Date(text), z.date())]) {
    t.same((await answer(z.object({ when }), '{"when": "2030-01-02"}')).output, { when: new Date('2030-01-02') })
  }
  t.equal((await answer(z.union([z.date(), z.int()]), '7')).output, 7)
})
