import t from 'tap'
import { z } from 'zod'
import { answered, codesOf, failureOf, play, setUp, text, user } from '../../support/model-server/client.js'

const start = (t, reply, id = 'gpt-5.4-mini') =>
  setUp(t, { protocol: 'responses', reply, config: { name: `openai:${id}` } })
const unfinished = [
  { type: 'response.output_item.added', output_index: 0, item: { type: 'message', content: [] } },
  { type: 'response.output_text.delta', output_index: 0, delta: 'Half' },
]

t.test("output items go back in order, with each message's phase", async (t) => {
  const { server, ask } = await start(t, [
    { reasoning: 'Hmm', text: 'Looking', calls: [{ name: 'f' }] },
    { text: 'Done' },
  ])
  await ask({ messages: [user('Hello'), ...answered(await ask(), server.model)] })
  t.match(server.requests[1].body.input.slice(1), [
    { type: 'reasoning', id: /^rs_/, summary: [{ type: 'summary_text', text: 'Hmm' }] },
    { type: 'message', id: /^msg_/, phase: 'commentary' },
    { type: 'function_call', id: /^fc_/, call_id: /^call_/ },
    { type: 'function_call_output', call_id: /^call_/ },
  ])
})

t.test('reasoning that the server could not look up is not sent back', async (t) => {
  const output = [
    { type: 'reasoning', id: 'rs_1', summary: [{ text: 'Hmm' }] },
    { type: 'message', id: 'msg_1_reasoned', content: [{ type: 'output_text', text: 'Hi' }] },
  ]
  const { server, ask } = await start(t, [{ body: { status: 'completed', output } }, { text: 'Bye' }])
  await ask({ messages: [user('Hello'), ...answered(await ask(), server.model), user('More')] })
  t.strictSame(server.requests[1].body.input[1], { type: 'message', role: 'assistant', content: 'Hi' })
})

t.test('only a model that reasons is asked for its reasoning', async (t) => {
  const cases = [
    ['gpt-4o-mini', undefined, undefined],
    ['gpt-6.1-sol', undefined, { summary: 'auto' }],
    ['gpt-5.4-mini', 'high', { effort: 'high', summary: 'auto' }],
    ['gpt-5.4-mini', 'none', { effort: 'none' }],
  ]
  for (const [id, effort, expected] of cases) {
    const { server, ask } = await start(t, [{ text: 'Hi' }], id)
    await ask({ effort })
    t.strictSame(server.requests[0].body.reasoning, expected, `${id} ${effort}`)
  }
})

t.test('an optional property is never forced: its schema becomes an instruction', async (t) => {
  const { server, ask } = await start(t, [{ text: '{}' }])
  await ask({ outputSchema: z.toJSONSchema(z.object({ note: z.string().optional() })) })
  t.equal(server.requests[0].body.text, undefined)
  t.match(server.requests[0].system, '"note"')
})

t.test('an item that never closed keeps its text, in a failure or in a filtered reply', async (t) => {
  t.has(await failureOf(play(t, 'responses', unfinished)), { code: 'stream_cut', failure: { partial: [text('Half')] } })
  const filtered = { type: 'response.incomplete', response: { incomplete_details: { reason: 'content_filter' } } }
  t.has(await play(t, 'responses', [...unfinished, filtered]), { stop: 'refusal', parts: [text('Half')] })
})

t.test('an unknown item is a warning, and reasoning tokens are reported', async (t) => {
  const usage = { input_tokens: 9, output_tokens: 7, output_tokens_details: { reasoning_tokens: 5 } }
  const reply = await play(t, 'responses', [
    { type: 'response.completed', response: { output: [{ type: 'hologram' }], usage } },
  ])
  t.strictSame(codesOf(reply), ['unknown_content'])
  t.strictSame(reply.usage, { inputTokens: 9, outputTokens: 7, reasoningTokens: 5 })
})
