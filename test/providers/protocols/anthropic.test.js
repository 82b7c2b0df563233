import t from 'tap'
import { sse } from '../../support/model-server.js'
import { answered, codesOf, failureOf, play, search, setUp, text, user } from '../../support/model-server/client.js'

const block = (index, content_block) => ({ type: 'content_block_start', index, content_block })
const ending = (stop_reason, more) => [
  { type: 'message_delta', delta: { stop_reason, ...more }, usage: { input_tokens: 9, output_tokens: 2 } },
  { type: 'message_stop' },
]
const start = (t, reply, id = 'claude-sonnet-4-6') =>
  setUp(t, { protocol: 'anthropic', reply, config: { name: `anthropic:${id}` } })

t.test('thinking goes back only for the trailing turns made under the present system prompt and tools', async (t) => {
  const { server, ask } = await start(t, (_, index) => ({ reasoning: `${index}`, calls: [{ name: 'repo_search' }] }))
  const messages = [user('Hello')]
  const [a, b, c] = [{ system: 'A' }, { system: 'B' }, { system: 'A', tools: [search] }]
  for (const settings of [a, a, b, b, a, a, c, c, c]) {
    messages.push(...answered(await ask({ ...settings, messages }), server.model))
  }
  t.strictSame(
    server.requests.map(({ messages }) => messages.map(({ reasoning }) => reasoning).join('')),
    ['', '0', '', '2', '', '4', '', '6', '67'],
  )
})

t.test('redacted and empty thinking go back in place, and unsigned thinking does not', async (t) => {
  const kept = [
    { type: 'redacted_thinking', data: 'c2VjcmV0' },
    { type: 'thinking', thinking: '', signature: 'c2ln' },
    text('Hi'),
  ]
  const blocks = [{ type: 'thinking', thinking: 'Unsigned' }, ...kept]
  const { server, ask } = await start(t, [
    { body: sse([...blocks.map((one, at) => block(at, one)), ...ending('end_turn')]) },
  ])
  const messages = [user('Hello'), ...answered(await ask(), server.model), user('More')]
  await t.rejects(ask({ messages }), { code: 'bad_request' }, 'the server did not make this signature')
  t.strictSame(server.requests[1].body.messages[1].content, kept)
})

t.test('each generation of models is asked for an effort in its own way', async (t) => {
  const adaptive = { type: 'adaptive', display: 'summarized' }
  const cases = [
    ['claude-sonnet-4-6', {}, [undefined, undefined]],
    ['claude-sonnet-4-6', { effort: 'none' }, [undefined, undefined]],
    ['claude-sonnet-4-6', { effort: 'minimal' }, [adaptive, 'low']],
    ['claude-opus-5-5', {}, [adaptive, undefined]],
    ['claude-opus-5', { effort: 'max' }, [adaptive, 'max']],
    ['claude-opus-5-5', { effort: 'none' }, [adaptive, 'low', 'effort_adjusted']],
    ['claude-haiku-4-5-20251001', { effort: 'high' }, [{ type: 'enabled', budget_tokens: 1200 }, undefined]],
    ['claude-haiku-4-5', { effort: 'low' }, [{ type: 'enabled', budget_tokens: 1024 }, undefined]],
    ['claude-haiku-4-5', { effort: 'high', maxOutputTokens: 500 }, [undefined, undefined, 'effort_adjusted']],
  ]
  for (const [id, request, expected] of cases) {
    const { server, ask } = await start(t, [{ text: 'Hi' }], id)
    const codes = codesOf(await ask(request))
    const { thinking, output_config } = server.requests[0].body
    t.strictSame([thinking, output_config?.effort, ...codes], expected, `${id} ${JSON.stringify(request)}`)
  }
})

t.test("a thinking budget is left out in the middle of another model's tool calls", async (t) => {
  const { server, ask } = await start(t, [{ text: 'Hi' }], 'claude-haiku-4-5')
  const messages = [user('Hello'), ...answered({ parts: [{ type: 'call', id: 'a', name: 'f', input: {} }] })]
  t.strictSame(codesOf(await ask({ messages, effort: 'high' })), ['effort_adjusted'])
  t.equal(server.requests[0].body.thinking, undefined)
})

t.test('prompt caching is on', async (t) => {
  const { server, ask } = await start(t, [{ text: 'Hi' }])
  await ask()
  t.strictSame(server.requests[0].body.cache_control, { type: 'ephemeral' })
})

t.test('every stop reason is distinguished', async (t) => {
  const end = async (...args) => {
    const reply = await play(t, 'anthropic', ending(...args))
    return [reply.stop, ...codesOf(reply)]
  }
  t.strictSame(await end('pause_turn'), ['pause'])
  t.strictSame(await end('model_context_window_exceeded'), ['length', 'unusual_stop'])
  t.strictSame(await end('refusal', { stop_details: { explanation: 'Policy' } }), ['refusal', 'unusual_stop'])
  await t.rejects(end('something_new'), { code: 'unknown_stop' })
})

t.test('a reply that failed its schema, or lacks its last event, is thrown away and billed as reported', async (t) => {
  const failure = { transient: true, billed: true, usage: { inputTokens: 9, outputTokens: 2 }, partial: [text('{')] }
  for (const events of [ending('schema_enforcement_failed'), ending('end_turn').slice(0, 1)]) {
    t.strictSame((await failureOf(play(t, 'anthropic', [block(0, text('{')), ...events]))).failure, failure)
  }
})

t.test('an unknown block is a warning, and an unknown event is not', async (t) => {
  const events = [
    { type: 'news', delta: 3 },
    block(0, { type: 'hologram' }),
    block(1, text('Hi')),
    ...ending('end_turn'),
  ]
  const reply = await play(t, 'anthropic', events)
  t.strictSame([reply.parts, codesOf(reply)], [[text('Hi')], ['unknown_content']])
})
