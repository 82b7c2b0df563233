// What particular vendors and model families need.
import { agent, z } from 'stepbook'
import t from 'tap'
import { echo, echoTool, served } from '../support/agents.js'
import { sse } from '../support/model-server.js'
import { answered, callsOf, codesOf, play, setUp, text, user } from '../support/model-server/client.js'

const chunk = (delta, finish_reason) => ({ choices: [{ delta, finish_reason }] })
const calling = (id, more) => ({
  body: sse([chunk({ ...more, tool_calls: [{ id, function: { name: 'f', arguments: '{}' } }] }, 'tool_calls')]),
})
const idsIn = ({ messages }) => messages.flatMap(({ callId }) => callId ?? [])
const FOREIGN_CALL = answered({ parts: [{ type: 'call', id: 'toolu_01', name: 'f', input: {} }] }, 'other:model')

for (const [vendor, protocol] of [
  ['deepseek', 'chat'],
  ['groq', 'chat'],
  ['mistral', 'chat'],
  ['xai', 'responses'],
]) {
  t.test(`${vendor} runs an agent with tools and a typed answer, at a listed price`, async (t) => {
    const turns = [echo('a'), echo('a'), { text: 'Five.' }, { text: '{"n": 5}' }]
    const h = await served(t, turns, { protocol, vendor, envelope: { max_usd: 1 } })
    const { output, spend } = await h.run(() =>
      agent('a', { prompt: 'go', tools: [echoTool()], output: z.object({ n: z.int() }) }),
    )
    t.strictSame(output, { n: 5 })
    t.has(spend, { input_tokens: h.server.tally.inputTokens, output_tokens: h.server.tally.outputTokens })
    t.ok(spend.usd > 0)
    t.strictSame(await h.warnings(), [])
  })
}

t.test("xAI's own charge is the cost", async (t) => {
  const { ask } = await setUp(t, {
    protocol: 'responses',
    vendor: 'xai',
    reply: [{ text: 'Hi', usage: { usd: 0.25 } }],
  })
  t.equal((await ask()).usage.usd, 0.25)
})

t.test("Mistral's thinking is reasoning, as it streams too, and goes back in its content", async (t) => {
  const thinking = (said) => ({ type: 'thinking', thinking: [text(said)] })
  const events = [
    chunk({ content: [thinking('Let me ')] }),
    chunk({ content: [thinking('see.'), text('H')] }),
    chunk({ content: 'i' }, 'stop'),
  ]
  const { server, ask } = await setUp(t, {
    protocol: 'chat',
    vendor: 'mistral',
    reply: [{ body: sse(events) }, { text: 'Bye' }],
  })
  const streamed = { text: '', reasoning: '' }
  const reply = await ask({ onDelta: ({ type, text }) => (streamed[type] += text) })
  t.strictSame(streamed, { text: 'Hi', reasoning: 'Let me see.' })
  t.has(reply, { parts: [{ type: 'reasoning', text: 'Let me see.' }, text('Hi')], warnings: undefined })

  await ask({ messages: [user('Hello'), ...answered(reply, server.model), user('More')] })
  t.strictSame(server.requests[1].body.messages[1].content, [thinking('Let me see.'), text('Hi')])
})

t.test('usage is read wherever a vendor puts it', async (t) => {
  const counts = { prompt_tokens: 9, completion_tokens: 2 }
  for (const field of ['num_cached_tokens', 'prompt_cache_hit_tokens', 'cached_tokens']) {
    const reply = await play(t, 'chat', [{ ...chunk({}, 'stop'), usage: { ...counts, [field]: 7 } }])
    t.equal(reply.usage.cacheReadTokens, 7, field)
  }
  const { usage } = await play(t, 'chat', [{ ...chunk({}, 'stop'), x_groq: { usage: counts } }])
  t.strictSame(usage, { inputTokens: 9, outputTokens: 2 })
})

t.test("OpenRouter's charge is used even where its token counts are missing", async (t) => {
  const h = await served(t, [{ text: 'Hi', usage: { input: 0, usd: 0.125 } }], {
    protocol: 'chat',
    vendor: 'openrouter',
  })
  const { spend } = await h.run(() => agent('a', { prompt: 'go' }))
  t.equal(spend.usd, 0.125)
  t.ok(spend.input_tokens > 0)
})

t.test('Kimi gets its own call ids back under any name, and a repeated one keeps its form', async (t) => {
  const { server, ask } = await setUp(t, { protocol: 'chat', reply: () => calling('functions.f:0') })
  const messages = [user('Hello')]
  for (let round = 0; round < 3; round++) messages.push(...answered(await ask({ messages }), server.model))
  t.strictSame(idsIn(server.requests[2]), ['functions.f:0', 'functions.f:1'])
})

t.test("another model's call ids are put in the form that Kimi or Mistral needs", async (t) => {
  for (const [name, form] of [
    ['local:Kimi-K2', /^functions\.f:0$/],
    ['local:devstral', /^[a-z0-9]{9}$/],
  ]) {
    const { server, ask } = await setUp(t, { protocol: 'chat', reply: [{ text: 'Done' }], config: { name } })
    await ask({ messages: [user('Hello'), ...FOREIGN_CALL] })
    t.match(idsIn(server.requests[0]), [form])
  }
})

t.test('an empty reasoning_content goes back with its calls, and DeepSeek gets one on every call', async (t) => {
  const local = await setUp(t, { protocol: 'chat', reply: [calling('a', { reasoning_content: '' }), { text: 'Done' }] })
  const reply = await local.ask()
  t.equal(callsOf(reply).length, 1)
  await local.ask({ messages: [user('Hello'), ...answered(reply, local.server.model), ...FOREIGN_CALL] })
  t.strictSame(
    [1, 3].map((at) => local.server.requests[1].body.messages[at].reasoning_content),
    ['', undefined],
  )

  const { ask } = await setUp(t, { protocol: 'chat', vendor: 'deepseek', reply: [{ text: 'Done' }] })
  await t.resolves(ask({ messages: [user('Hello'), ...FOREIGN_CALL] }))
})

t.test('Claude 4.6 is asked for high in place of xhigh, with a warning, and later models are not', async (t) => {
  for (const [id, effort, codes] of [
    ['claude-opus-4-6', 'high', ['effort_adjusted']],
    ['claude-opus-4-8', 'xhigh', []],
  ]) {
    const config = { name: `anthropic:${id}` }
    const { server, ask } = await setUp(t, { protocol: 'anthropic', reply: [{ text: 'Hi' }], config })
    t.strictSame(codesOf(await ask({ effort: 'xhigh' })), codes)
    t.equal(server.requests[0].body.output_config.effort, effort)
  }
})

t.test('commentary is journaled, and is not part of the answer', async (t) => {
  const message = (phase, text) => ({ type: 'message', phase, content: [{ type: 'output_text', text }] })
  const saying = (...output) => ({
    body: sse([{ type: 'response.completed', response: { status: 'completed', output } }]),
  })
  const aside = message('commentary', 'Let me see.')
  const h = await served(t, [saying(aside), saying(aside, message('final_answer', 'Five.'))], { protocol: 'responses' })
  t.equal((await h.run(() => agent('a', { prompt: 'go' }))).output, 'Five.')
  t.match((await h.step('a/model#2')).output.parts, [{ text: 'Let me see.', commentary: true }, text('Five.')])
})
