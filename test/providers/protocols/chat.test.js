import t from 'tap'
import { z } from 'zod'
import { sse } from '../../support/model-server.js'
import { answered, callsOf, codesOf, play, search, setUp, text, user } from '../../support/model-server/client.js'

const chunk = (delta, finish_reason) => ({ choices: [{ delta, finish_reason }] })
const STOP = chunk({}, 'stop')
const fragment = (fields, name, args) => ({ ...fields, function: { name, arguments: args } })
const streamOf = (fragments) => [...fragments.map((one) => chunk({ tool_calls: [one] })), STOP]
const start = (t, vendor, reply = () => ({ text: 'Hi' })) => setUp(t, { protocol: 'chat', vendor, reply })
const pairs = ({ parts }) => parts.map(({ type, text }) => [type, text])

t.test('calls are assembled however a server numbers their fragments', async (t) => {
  const [head, tail, second] = ['{"x"', ':1}', '{"y":2}']
  const streams = {
    interleaved: [
      fragment({ index: 0, id: 'a' }, 'f', head),
      fragment({ index: 1, id: 'b' }, 'f', second),
      fragment({ index: 0 }, null, tail),
    ],
    'no index': [fragment({ id: 'a' }, 'f', head), fragment({}, null, tail), fragment({ id: 'b' }, 'f', second)],
    'all at index 0': [
      fragment({ index: 0, id: 'a' }, 'f', head),
      fragment({ index: 0, id: '' }, '', tail),
      fragment({ index: 0, id: 'b' }, 'f', second),
    ],
    'no index and no id': [fragment({}, 'f', head + tail), fragment({}, 'f', second)],
    'one id for both': [
      fragment({ index: 0, id: 'a' }, 'f', head + tail),
      fragment({ index: 1, id: 'a' }, 'f', second),
    ],
    'id and name repeated': [
      fragment({ id: 'a' }, 'f', head),
      fragment({ id: 'a' }, 'f', tail),
      fragment({ id: 'b' }, 'f', second),
    ],
    'objects for arguments': [fragment({ index: 0 }, 'f', { x: 1 }), fragment({ index: 1 }, 'f', { y: 2 })],
  }
  for (const [quirk, fragments] of Object.entries(streams)) {
    const calls = callsOf(await play(t, 'chat', streamOf(fragments)))
    t.strictSame(
      calls.map(({ name, input }) => [name, input]),
      [
        ['f', { x: 1 }],
        ['f', { y: 2 }],
      ],
      quirk,
    )
    t.equal(new Set(calls.map(({ id }) => id).filter(Boolean)).size, 2)
  }
})

t.test('absent arguments are an empty object, and a legacy function call is a call', async (t) => {
  const reply = await play(
    t,
    'chat',
    streamOf([null, '', 'null', undefined].map((args, index) => fragment({ index }, 'f', args))),
  )
  t.strictSame(
    callsOf(reply).map(({ input, malformed }) => malformed ?? input),
    [{}, {}, {}, {}],
  )
  const legacy = await play(t, 'chat', [chunk({ function_call: { name: 'f', arguments: '{"x":1}' } }, 'function_call')])
  t.has(legacy, { stop: 'end', parts: [{ name: 'f', input: { x: 1 } }] })
})

t.test('a server that gives every call the same id still gets a legal conversation', async (t) => {
  const { server, ask } = await start(t, 'local', () => ({
    body: sse(streamOf([fragment({ id: 'call_0' }, 'f', '{}')])),
  }))
  const messages = [user('Hello')]
  for (let round = 0; round < 3; round++) messages.push(...answered(await ask({ messages }), server.model))
  t.equal(new Set(messages.flatMap(({ callId }) => callId ?? [])).size, 3)
  t.strictSame(await ask({ messages }), await ask({ messages }))
})

t.test('the last usage counts, and a running count does not', async (t) => {
  const usage = (completion_tokens) => ({ usage: { prompt_tokens: 9, completion_tokens, prompt_tokens_details: null } })
  const running = { ...chunk({ content: 'Hi' }), ...usage(1) }
  const reply = await play(t, 'chat', [
    { choices: [] },
    running,
    { ...STOP, ...usage(2) },
    { choices: [], ...usage(3) },
    { usage: null },
  ])
  t.strictSame(reply.usage, { inputTokens: 9, outputTokens: 3 })
  t.equal((await play(t, 'chat', [running, STOP])).usage, undefined)
})

t.test("Gemini's reasoning is billed as output, though only the total shows it", async (t) => {
  const usage = { prompt_tokens: 10, completion_tokens: 5, total_tokens: 115 }
  t.strictSame((await play(t, 'chat', [{ ...STOP, usage }], 'gemini')).usage, {
    inputTokens: 10,
    outputTokens: 105,
    reasoningTokens: 100,
  })
})

t.test("only OpenRouter's cost is read as dollars, plus the upstream cost where that is separate", async (t) => {
  const usd = async (vendor, more) => {
    const usage = {
      prompt_tokens: 9,
      completion_tokens: 1,
      cost: 0.25,
      cost_details: { upstream_inference_cost: 2 },
      ...more,
    }
    return (await play(t, 'chat', [{ ...STOP, usage }], vendor)).usage.usd
  }
  t.equal(await usd('openrouter'), 0.25)
  t.equal(await usd('openrouter', { is_byok: true }), 2.25)
  t.equal(await usd('openrouter', { cost: -1 }), undefined)
  t.equal(await usd('local'), undefined)
})

t.test('a truncation is not hidden by another finish reason', async (t) => {
  t.equal((await play(t, 'chat', [chunk({}, 'tool_calls'), chunk({}, 'length'), STOP])).stop, 'length')
})

t.test('reasoning in two fields at once is read once', async (t) => {
  const reply = await play(t, 'chat', [
    chunk({ reasoning_content: 'Hmm', reasoning: 'Hmm' }),
    chunk({ content: 'Hi' }, 'stop'),
  ])
  t.strictSame(pairs(reply), [
    ['reasoning', 'Hmm'],
    ['text', 'Hi'],
  ])
})

t.test('reasoning in tags is separated from the answer, even as it streams, and goes back in tags', async (t) => {
  const body = sse([...[...'\n<think>a < b</think>\n\n{"ok":true}'].map((content) => chunk({ content })), STOP])
  const { server, ask } = await start(t, 'local', [{ body }, { text: 'Bye' }])
  const streamed = { text: '', reasoning: '' }
  const reply = await ask({ onDelta: ({ type, text }) => (streamed[type] += text) })
  t.strictSame(pairs(reply), [
    ['reasoning', 'a < b'],
    ['text', '{"ok":true}'],
  ])
  t.strictSame([streamed.reasoning, streamed.text.trim()], ['a < b', '{"ok":true}'])
  await ask({ messages: [user('Hello'), ...answered(reply, server.model), user('More')] })
  t.equal(server.requests[1].messages[1].text, '<think>\na < b\n</think>\n\n{"ok":true}')
})

t.test('a missing tag is tolerated, and an answer that only mentions tags is left whole', async (t) => {
  const read = async (content) => pairs(await play(t, 'chat', [chunk({ content }, 'stop')]))
  t.strictSame(await read('Hmm\n</think>\nHi'), [
    ['reasoning', 'Hmm'],
    ['text', 'Hi'],
  ])
  t.strictSame(await read('<thought>Hmm'), [['reasoning', 'Hmm']])
  for (const answer of ['Write <think> and </think>.', 'Close it with `</think>`.', '{"tag":"a </think>"}']) {
    t.strictSame(await read(answer), [['text', answer]])
  }
})

t.test('a refusal is reported as a refusal, and unknown content is a warning', async (t) => {
  t.strictSame(await play(t, 'chat', [chunk({ refusal: 'No.' }, 'stop')]), { parts: [text('No.')], stop: 'refusal' })
  const odd = await play(t, 'chat', [chunk({ content: [text('Hi'), { type: 'audio' }] }, 'stop')])
  t.strictSame([odd.parts, codesOf(odd)], [[text('Hi')], ['unknown_content']])
})

for (const vendor of ['openrouter', 'nvidia', 'gemini', 'ollama', 'deepseek', 'groq']) {
  t.test(`${vendor} gets its own cap field and effort, and its reasoning back`, async (t) => {
    const turn = { reasoning: 'Let me look.', calls: [{ name: 'repo_search' }, { name: 'repo_search' }] }
    const { server, ask } = await start(t, vendor, [turn, { ...turn, plain: true }, { text: 'Done' }])
    const messages = [user('Hello')]
    for (let round = 0; round < 3; round++) {
      messages.push(...answered(await ask({ tools: [search], messages, effort: 'high' }), server.model))
    }
    const { body, messages: seen } = server.requests[2]
    t.strictSame(
      seen.flatMap(({ reasoning }) => reasoning ?? []),
      [turn.reasoning, turn.reasoning],
    )
    t.equal(body.reasoning?.effort ?? body.reasoning_effort, 'high')
    t.equal('cache_control' in body, vendor === 'openrouter')
    t.notMatch(JSON.stringify(body), 'skip_thought_signature_validator')
  })
}

t.test("Gemini gets a placeholder signature on another model's calls", async (t) => {
  const { server, ask } = await start(t, 'gemini')
  await ask({ messages: [user('Hello'), ...answered({ parts: [{ type: 'call', id: 'a', name: 'f', input: {} }] })] })
  t.equal(
    server.requests[0].body.messages[1].tool_calls[0].extra_content.google.thought_signature,
    'skip_thought_signature_validator',
  )
})

t.test("OpenRouter's reasoning details go back unchanged and in order", async (t) => {
  const summary = { type: 'reasoning.summary', summary: 'Plan', format: 'openai-responses-v1', index: 0 }
  const encrypted = { type: 'reasoning.encrypted', data: 'c2VjcmV0', id: 'rs_1', index: 1 }
  const details = [{ ...summary, summary: 'Pl' }, { ...summary, summary: 'an' }, encrypted]
  const body = sse([
    ...details.map((detail) => chunk({ reasoning_details: [detail] })),
    chunk({ content: 'Hi' }, 'stop'),
  ])
  const { server, ask } = await start(t, 'openrouter', [{ body }, { text: 'Bye' }])
  await ask({ messages: [user('Hello'), ...answered(await ask(), server.model), user('More')] })
  t.strictSame(server.requests[1].body.messages[1].reasoning_details, [summary, encrypted])
})

t.test('with tools, an output schema is only an instruction, so that tools can still be called', async (t) => {
  const { server, ask } = await start(t, 'local')
  await ask({ tools: [search], outputSchema: z.toJSONSchema(z.object({ verdict: z.boolean() })) })
  t.equal(server.requests[0].body.response_format, undefined)
  t.match(server.requests[0].system, '"verdict"')
})

t.test('Ollama truncating a long prompt is detected', async (t) => {
  const { ask } = await start(t, 'ollama', [{ text: 'Hi', usage: { input: 4096, output: 1 } }, { text: 'Hi' }])
  const messages = [user('word '.repeat(6000))]
  t.match((await ask({ messages })).warnings, [{ code: 'prompt_truncated', message: /4096.*OLLAMA_CONTEXT_LENGTH/ }])
  t.strictSame(codesOf(await ask({ messages })), [])
})
