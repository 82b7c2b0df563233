import { toStandardJsonSchema } from '@valibot/to-json-schema'
import { type } from 'arktype'
import { agent, ask, generate, receive, tool, z } from 'stepbook'
import t from 'tap'
import * as v from 'valibot'
import { z as z3 } from 'zod/v3'
import { applySets, loadFlow, TypedAnswer } from '#lib/run/index.js'
import { served } from '../support/agents.js'
import { mailHarness } from '../support/messages.js'

t.jobs = 4
const call = (input) => ({ calls: [{ name: 'test_echo', input }] })
const saving = (input, got) =>
  tool({ name: 'test.echo', description: 'Saves.', input, run: (value) => got.push(value) })

const zod3 = () => z3.object({ code: z3.string().transform((text) => text.toUpperCase()), count: z3.number().min(1) })
/** Each has a `code` that it makes upper case, and a `count` of at least 1. */
const LIBRARIES = {
  'zod 3': zod3(),
  'zod 3 before it was a Standard Schema': Object.assign(zod3(), { '~standard': undefined }),
  ArkType: type({ code: 'string.upper', count: 'number >= 1' }),
  Valibot: toStandardJsonSchema(
    v.object({
      code: v.pipe(
        v.string(),
        v.transform((text) => text.toUpperCase()),
      ),
      count: v.pipe(v.number(), v.minValue(1)),
    }),
  ),
}
delete LIBRARIES['zod 3 before it was a Standard Schema']['~standard']

for (const [name, schema] of Object.entries(LIBRARIES)) {
  const [good, bad, parsed] = [
    { code: 'a', count: 1 },
    { code: 'a', count: 0 },
    { code: 'A', count: 1 },
  ]

  t.test(`a schema of ${name} describes and checks a tool's input and an answer`, async (t) => {
    const answer = { text: JSON.stringify(good) }
    const h = await served(t, [call(bad), call(good), answer, answer], { protocol: 'chat' })
    const got = []
    const { output, reason } = await h.run(async () => [
      await agent('a', { prompt: 'Go.', tools: [saving(schema, got)], output: schema }),
      (await generate('g', { prompt: 'Go.', output: schema })).output,
    ])
    t.strictSame([got, output], [[parsed], [parsed, parsed]], reason)
    t.match(h.server.requests[0].body.tools[0].function.parameters, {
      properties: { count: { minimum: 1 } },
      required: ['code', 'count'],
    })
    t.match(h.told(1).at(-1), /invalid:\ncount: /)
  })

  t.test(`a schema of ${name} checks a flow's input, a question and a message`, async (t) => {
    const h = mailHarness(t)
    const flow = {
      input: schema,
      default: async (input) => [input, await ask('q', 'Well?', { schema }), await receive('m', { schema })],
    }
    t.strictSame(
      applySets(
        undefined,
        [
          ['code', '007'],
          ['count', '2'],
        ],
        (await loadFlow(flow)).schema,
      ),
      { code: '007', count: 2 },
    )
    await t.rejects(h.run(flow, { input: bad }), { code: 'bad_input', message: /count/ })
    await h.run(flow, { input: good })
    await t.rejects(h.answer('q', bad), { code: 'bad_answer' })
    await h.answer('q', good)
    for (const value of [bad, new TypedAnswer(JSON.stringify(good))]) await h.send('m', value)
    t.strictSame((await h.resume(flow)).output, [parsed, parsed, parsed])
  })
}

t.test('a part of a zod 3 schema may be used twice, or within itself', async (t) => {
  const id = z3.number()
  const tree = z3.object({ id, children: z3.lazy(() => z3.array(tree)) })
  const schema = z3.object({ a: id, b: id, tree })
  const flow = { input: schema, default: () => ask('q', 'Well?', { schema }) }
  t.strictSame(applySets(undefined, [['b', '2']], (await loadFlow(flow)).schema), { b: 2 })
  const value = (leaf) => ({ a: 1, b: 2, tree: { id: 3, children: [{ id: leaf, children: [] }] } })
  const h = mailHarness(t)
  await h.run(flow, { input: value(4) })
  await t.rejects(h.answer('q', value('four')), { code: 'bad_answer' })
  await h.answer('q', value(5))
  t.strictSame((await h.resume(flow)).output, value(5))
})

t.test('a check that JSON Schema cannot express still applies, and an input needs no JSON Schema', async (t) => {
  const input = v.object({
    name: v.pipe(
      v.string(),
      v.trim(),
      v.check((name) => name !== 'Bob'),
    ),
  })
  const h = await served(t, [{ text: '{"name":"Bob"}' }, { text: '{"name":" Ada "}' }])
  const flow = {
    input,
    default: async (given) => [given, await agent('a', { prompt: 'Go.', output: toStandardJsonSchema(input) })],
  }
  t.strictSame((await h.run(flow, { input: { name: ' Eve ' } })).output, [{ name: 'Eve' }, { name: 'Ada' }])
})

t.test('a Standard Schema that cannot give a JSON Schema is refused with the way round', async (t) => {
  const h = await served(t, [])
  const { error } = await h.run(() => agent('a', { prompt: 'Go.', output: v.object({}) }))
  t.match(error, { code: 'bad_option', message: /toStandardJsonSchema/ })
})

t.test("a JSON Schema's defaults are filled in, and its patterns know Unicode's classes", async (t) => {
  const name = { type: 'string', pattern: '^\\p{L}+$' }
  const properties = {
    names: { type: 'array', items: name },
    note: { type: ['string', 'null'], default: null },
    limit: { type: 'integer', default: 5 },
  }
  const h = await served(t, [call({ names: ['p{L}'] }), call({ names: ['Zoë', '東京'] }), { text: 'Done.' }])
  const got = []
  await h.run(() => agent('a', { prompt: 'Go.', tools: [saving({ type: 'object', properties }, got)] }))
  t.strictSame(got, [{ names: ['Zoë', '東京'], note: null, limit: 5 }])

  const asked = mailHarness(t)
  await asked.run(() => ask('q', 'Name?', { schema: z.string().regex(/^\p{L}+$/u) }))
  await t.resolves(asked.answer('q', 'Zoë'))
})

t.test('a JSON Schema that zod has made is still a JSON Schema', async (t) => {
  const h = await served(t, [{ text: '{"a":1}' }])
  const output = z.toJSONSchema(z.object({ a: z.number() }))
  t.strictSame((await h.run(() => agent('a', { prompt: 'Go.', output }))).output, { a: 1 })
})
