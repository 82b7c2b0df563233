// What a server is sent of an output schema and of a tool's schema.
import t from 'tap'
import { z } from 'zod'
import { grammarSchema } from '#lib/providers/protocols/grammar-schema.js'
import { sse } from '../../support/model-server.js'
import { codesOf, PROTOCOLS, search, setUp } from '../../support/model-server/client.js'

const jsonOf = (schema) => z.toJSONSchema(schema, { io: 'input' })
const formatOf = ({ body }) => body.output_config?.format ?? body.text?.format ?? body.response_format?.json_schema
const RATING = jsonOf(z.object({ stars: z.int().min(1).max(5), note: z.string().max(80).optional() }))
const PLAIN = jsonOf(z.object({ ok: z.boolean() }))
const answering = () => ({ text: '{}' })

for (const vendor of ['local', 'ollama']) {
  t.test(`${vendor} is sent bounds, optional fields and roots of any type`, async (t) => {
    const { server, ask } = await setUp(t, { protocol: 'chat', vendor, reply: answering })
    await ask({ outputSchema: RATING })
    await ask({ outputSchema: jsonOf(z.array(z.int()).min(2)) })
    const [rating, list] = server.requests.map((request) => formatOf(request).schema)
    t.has(rating, { required: ['stars'], properties: { stars: { minimum: 1, maximum: 5 }, note: { maxLength: 80 } } })
    t.strictSame(list, { type: 'array', minItems: 2, items: { type: 'integer' } })
  })
}

t.test('a grammar is sent a pattern only in the syntax that it takes', async (t) => {
  const sent = (pattern) => grammarSchema({ type: 'string', pattern }).pattern
  t.equal(sent('^\\d{3}-(?:\\w+|[\\d.]+)\\.txt$'), '^[0-9]{3}-([A-Za-z0-9_]+|[0-9.]+)\\.txt$')
  for (const pattern of ['abc', '^(?!a)b$', '^a\\sb$', '^a+?$', '^(a)\\1$', '^[\\p{L}]$', '^a{5000}$', '^.*$']) {
    t.equal(sent(pattern), undefined, pattern)
  }
})

t.test('a grammar is sent no huge count, and every kind of value that the schema allows', async (t) => {
  const tree = z.object({
    pattern: z.string().max(50_000),
    anything: z.unknown(),
    pair: z.tuple([z.string(), z.string()]),
    get children() {
      return z.array(tree)
    },
  })
  const { properties, $defs } = JSON.parse(JSON.stringify(grammarSchema(jsonOf(tree))))
  t.strictSame(properties.pattern, { type: 'string' })
  t.notOk('items' in properties.pair)
  t.ok(properties.anything.type.includes('string'))
  t.strictSame($defs[properties.children.items.$ref.replace('#/$defs/', '')].properties, properties)
})

t.test('a reply that must be the answer is enforced, and offered no tools', async (t) => {
  const { server, ask } = await setUp(t, { protocol: 'chat', reply: answering })
  await ask({ tools: [search], outputSchema: RATING, mustAnswer: true })
  t.ok(formatOf(server.requests[0]))
  t.strictSame(server.requests[0].tools, [])
})

t.test('a schema rejected by a 500 that names it is not sent again, and other failures are thrown', async (t) => {
  const refusal = { status: 500, body: { error: { message: 'invalid JSON schema in format' } } }
  const { server, ask } = await setUp(t, { protocol: 'chat', reply: [{ status: 500 }, refusal, { text: '{}' }] })
  await t.rejects(ask({ outputSchema: RATING }), { code: 'server_error' })
  t.strictSame(codesOf(await ask({ outputSchema: RATING })), ['schema_refused'])
  t.strictSame(server.requests.map(formatOf).map(Boolean), [true, true, false])
})

for (const protocol of PROTOCOLS) {
  t.test(`${protocol}: a server at another address may ignore a format, so its model is told too`, async (t) => {
    const { server, ask } = await setUp(t, { protocol, reply: answering })
    await ask({ outputSchema: PLAIN })
    t.ok(formatOf(server.requests[0]))
    t.match(server.requests[0].system, '"ok"')
  })

  t.test(`${protocol}: a refused schema becomes an instruction, with a warning, from then on`, async (t) => {
    const reply = (request) => (formatOf(request) ? { status: 400 } : answering())
    const { server, ask } = await setUp(t, { protocol, reply })
    t.strictSame(codesOf(await ask({ outputSchema: PLAIN })), ['schema_refused'])
    await ask({ outputSchema: PLAIN })
    t.strictSame(server.requests.map(formatOf).map(Boolean), [true, false, false])
    t.match(server.requests[2].system, '"ok"')
  })

  t.test(`${protocol}: a schema is not blamed for a request that is refused without it too`, async (t) => {
    const { server, ask } = await setUp(t, { protocol, reply: [{ status: 400 }, { status: 400 }, answering()] })
    await t.rejects(ask({ outputSchema: PLAIN }), { code: 'bad_request' })
    await ask({ outputSchema: PLAIN })
    t.ok(formatOf(server.requests[2]))
  })

  t.test(`${protocol}: a union at the root of a tool's schema goes out as one object`, async (t) => {
    const { server, ask } = await setUp(t, { protocol, reply: answering })
    const move = z.object({ action: z.literal('move'), to: z.string() }).meta({ id: `Move_${protocol}` })
    const stay = z.object({ action: z.literal('stay'), hours: z.number() })
    const schemas = [
      z.discriminatedUnion('action', [move, stay]),
      z.intersection(z.union([move, stay]), z.object({ by: z.string() })),
    ]
    await ask({ tools: schemas.map((schema, at) => ({ ...search, name: `t${at}`, schema: jsonOf(schema) })) })
    const [union, both] = server.requests[0].body.tools.map(
      (tool) => tool.input_schema ?? (tool.function ?? tool).parameters,
    )
    t.strictSame([Object.keys(union.properties), union.required], [['action', 'to', 'hours'], ['action']])
    t.strictSame(
      union.properties.action.anyOf.map((branch) => branch.const),
      ['move', 'stay'],
    )
    t.match(union.description, /must fit one of/)
    t.strictSame(both.required.sort(), ['action', 'by'])
  })
}

t.test('a schema that is refused inside a 200 falls back too', async (t) => {
  const refusal = { body: sse([{ error: { message: 'Unsupported features', type: 'BadRequestError', code: 400 } }]) }
  const { ask } = await setUp(t, { protocol: 'chat', reply: [refusal, answering()] })
  t.strictSame(codesOf(await ask({ outputSchema: RATING })), ['schema_refused'])
})
