import fs from 'node:fs'
import { setTimeout as wait } from 'node:timers/promises'
import { agent, step, tool, z } from 'stepbook'
import t from 'tap'
import { configOf, echo, echoTool, PROTOCOLS, QUICK_RETRIES, served } from '../support/agents.js'
import { modelServer } from '../support/model-server.js'
import { untilAborted } from '../support/run.js'

t.jobs = 4
const echoing = (options, ran) => () => agent('a', { prompt: 'go', tools: [echoTool({}, ran)], ...options })
const toolResults = (request) => request.messages.filter(({ role }) => role === 'tool')

for (const protocol of PROTOCOLS) {
  t.test(`${protocol}: a resume continues in mid-conversation, with its reasoning`, async (t) => {
    const turns = [{ reasoning: 'hmm', ...echo('one', 'two') }, { text: 'first' }, { text: 'second' }]
    const h = await served(t, turns, { protocol })
    const ran = []
    await h.run(echoing({}, ran))
    await h.crashAfter(({ id }) => id === 'a/test.echo')
    t.equal((await h.resume(echoing({}, ran))).output, 'second')
    t.same(ran, ['one', 'two', 'two'])
    t.same(h.server.requests[2].body, h.server.requests[1].body)
    t.match((await h.step('a/model')).output.parts[0], { type: 'reasoning', text: 'hmm' })
  })

  t.test(`${protocol}: a run may switch to this protocol on a resume`, async (t) => {
    const from = PROTOCOLS.at(PROTOCOLS.indexOf(protocol) - 1)
    const h = await served(t, [{ reasoning: 'hmm', ...echo('one') }, { status: 401 }], { protocol: from })
    t.equal((await h.run(echoing())).status, 'failed')
    const other = await modelServer(t, { protocol, reply: [{ text: 'done' }] })
    t.equal((await h.resume(echoing(), { model: configOf(other) })).output, 'done')
    t.match(toolResults(other.requests[0]), [{ text: 'one' }])
    t.match(await h.records('resume'), [{ model: other.model, base_url: other.url }])
  })

  t.test(`${protocol}: an answer that fails the schema is sent back, and costs a round`, async (t) => {
    const h = await served(t, [{ text: '{"n": "x"}' }, { text: 'Here:\n```json\n{"n": 3}\n```' }], { protocol })
    const result = await h.run(() => agent('a', { prompt: 'go', output: z.object({ n: z.int() }) }))
    t.match(result, { output: { n: 3 }, spend: { rounds: 2 } })
    t.match(h.told(1).at(-1), /n: .*expected number/)
  })

  t.test(`${protocol}: prompts and tool results may contain images, which count in the reservation`, async (t) => {
    const image = { type: 'image', mediaType: 'image/png', data: Buffer.from('not really a picture') }
    const h = await served(t, [echo('x'), { text: 'seen' }], { protocol })
    const prompt = [
      { role: 'user', content: 'hello' },
      { role: 'assistant', content: 'hi' },
      { role: 'user', content: [{ type: 'text', text: 'look' }, image] },
    ]
    await h.run(() => agent('a', { prompt, tools: [echoTool({ run: () => image })] }))
    t.equal(h.server.requests[1].messages.flatMap(({ images = [] }) => images).length, 2)
    t.notOk((await h.warnings()).includes('over_reservation'))
  })
}

t.test('a model step records only what is new, and no key', async (t) => {
  const h = await served(t, [echo('one'), echo('two'), { text: 'done' }])
  await h.run(echoing({ system: 'Be brief.' }))
  t.match((await h.step('a/model')).input, { system: 'Be brief.', prompt: 'go', tools: ['test.echo'] })
  t.matchOnly((await h.step('a/model#3')).input, { results: ['a/test.echo#2'], digest: String })
  t.notMatch(fs.readFileSync(h.journal, 'utf8'), 'test-key')
})

for (const [what, changes] of Object.entries({
  prompt: { prompt: 'other' },
  'system prompt': { system: 'other' },
  "tool's description": { tools: [echoTool({ description: 'Other.' })] },
  'output schema': { output: z.string() },
})) {
  t.test(`a changed ${what} is a replay mismatch`, async (t) => {
    const h = await served(t, [echo('one'), { status: 401 }])
    await h.run(echoing())
    await t.rejects(h.resume(echoing(changes)), { code: 'changed_step' })
  })
}

t.test('bad arguments, errors, timeouts and unknown tools each return one error result to the model', async (t) => {
  const tools = [
    echoTool(),
    echoTool({ name: 'throws', run: () => Promise.reject(new Error('no disk')) }),
    echoTool({ name: 'hangs', run: untilAborted, timeoutSeconds: 0.02 }),
    echoTool({ name: 'typed', input: { type: 'object', properties: { n: { type: 'number' } }, required: ['n'] } }),
  ]
  const calls = [
    { name: 'test_echo', input: { text: 5 } },
    { name: 'test_echo', arguments: "{'text'" },
    ...['throws', 'hangs', 'typed', 'elsewhere'].map((name) => ({ name, input: { text: '' } })),
  ]
  const envelope = { allowed_tools: [...tools.map(({ name }) => name), 'elsewhere'] }
  const h = await served(t, [{ calls }, { text: 'done' }], { protocol: 'chat', envelope })
  t.match(await h.run(echoing({ tools })), { output: 'done', spend: { tool_calls: 6 } })
  const expected = [/text: .*expected string/, /not valid JSON/, /no disk/, /timed out/, /n: /, /not one of your tools/]
  t.match(
    toolResults(h.server.requests[1]),
    expected.map((text) => ({ text })),
  )
})

t.test('a tool that the envelope does not allow is not offered, and a warning says so', async (t) => {
  const h = await served(t, [{ text: 'done' }])
  await h.run(echoing({ tools: [echoTool(), echoTool({ name: 'extra' })] }))
  t.same(h.server.requests[0].tools, ['test_echo'])
  t.same(await h.warnings(), ['tool_withheld'])
})

t.test('read-only calls run concurrently, and any other call runs alone in order', async (t) => {
  const events = []
  const run = async ({ text }) => (events.push(`+${text}`), await wait(20), events.push('-'))
  const tools = [echoTool({ run, readOnly: true }), echoTool({ run, name: 'write' })]
  const calls = [...echo('a', 'b').calls, { name: 'write', input: { text: 'w' } }, ...echo('c').calls]
  const h = await served(t, [{ calls }, { text: 'done' }], { envelope: { allowed_tools: ['test.echo', 'write'] } })
  await h.run(echoing({ tools }))
  t.equal(events.join(' '), '+a +b - - +w - +c -')
})

t.test('calls that the output cap cut off do not run, and the model is told why', async (t) => {
  const h = await served(t, [echo('whole', 'x'.repeat(500)), { text: 'done' }])
  const ran = []
  t.equal((await h.run(echoing({ maxOutputTokens: 40 }, ran))).output, 'done')
  t.same(ran, [])
  t.match(toolResults(h.server.requests[1]), [{ text: /cut off/ }, { text: /cut off/ }])
})

t.test('a truncated answer is an error that names the setting, keeps the text, and resumes once raised', async (t) => {
  const h = await served(t, () => ({ text: 'word '.repeat(50) }))
  const { error, spend } = await h.run(echoing({ maxOutputTokens: 10 }))
  t.match(error, { code: 'truncated', message: /maxOutputTokens/, partial: [{ text: /^word word/ }] })
  t.equal(spend.output_tokens, 10)
  t.equal((await h.resume(echoing({ maxOutputTokens: 100 }))).output.length, 250)
})

t.test('a refusal is an error, not an answer', async (t) => {
  const h = await served(t, [{ text: 'I will not.', stop: 'refusal' }])
  t.match(await h.run(echoing()), { status: 'failed', error: { code: 'refusal', message: /I will not/ } })
})

t.test('the model is notified of a repeated call and of its last round, and a replay keeps the notices', async (t) => {
  const h = await served(t, () => echo('same'))
  t.match(await h.run(echoing({ maxRounds: 3 })), { error: { code: 'limit', message: /^round cap.*maxRounds/ } })
  t.notMatch(h.told(1).join(), /repeated|last round/)
  t.match(h.told(2).join(), /repeated a call to test.echo.*last round/s)

  await h.resume(echoing({ maxRounds: 9 }))
  t.match(h.told(3).join(), /last round/)
  t.equal(h.server.tally.rounds, 9)
})

t.test(
  'transient failures are retried, journaled and billed by kind, and a partial reply is never the result',
  async (t) => {
    const busy = { status: 429, headers: { 'retry-after-ms': '40' } }
    const h = await served(t, [busy, { text: 'half', cut: true }, { text: 'half', fail: true }, { text: 'whole' }])
    const deltas = []
    const result = await h.run(echoing({ retries: QUICK_RETRIES, maxOutputTokens: 100 }), {
      onDelta: (d) => deltas.push(d),
    })
    t.match(result, { output: 'whole', spend: { rounds: 3 } })
    t.match(await h.records('attempt'), [
      { retry_in_seconds: 0.04, spend: { rounds: 0, input_tokens: 0 } },
      { spend: { rounds: 1, output_tokens: 100 }, error: { properties: { failure: { partial: [{ text: 'half' }] } } } },
      { spend: { rounds: 1 } },
    ])
    t.equal(
      deltas
        .filter(({ attempt, step }) => attempt === 4 && step === 'a/model')
        .map(({ text }) => text)
        .join(''),
      'whole',
    )
  },
)

t.test('a bad key fails at once, and costs nothing', async (t) => {
  const h = await served(t, () => ({ status: 401 }))
  t.match(await h.run(echoing()), { status: 'failed', error: { code: 'bad_key' }, spend: { rounds: 0 } })
  t.equal(h.server.requests.length, 1)
})

t.test('a long result is truncated to head and tail, and the model can read the rest', async (t) => {
  const long = `HEAD${'a'.repeat(15_000)}MIDDLE${'b'.repeat(15_000)}TAIL`
  const readOn = ({ messages }) => ({
    calls: [{ name: 'result_read', arguments: /{.*}/.exec(messages.at(-1).text)[0] }],
  })
  const h = await served(t, (request, index) => [() => echo('x'), readOn, () => ({ text: 'done' })][index](request))
  await h.run(echoing({ tools: [echoTool({ run: () => long })] }))
  t.match(h.told(1).at(-1), /^HEADa+\n\[.*left out.*\]\nb+TAIL$/)
  t.match(h.told(2).at(-1), /^a+MIDDLE/)
  t.equal((await h.step('a/test.echo')).output, long)
})

t.test("a secret in a tool's result reaches neither the model nor the journal", async (t) => {
  process.env.DEPLOY_PASSWORD = 'correct-horse-battery'
  t.teardown(() => delete process.env.DEPLOY_PASSWORD)
  const h = await served(t, [echo('x'), { text: 'done' }])
  await h.run(echoing({ tools: [echoTool({ run: () => ({ env: [process.env.DEPLOY_PASSWORD] }) })] }))
  t.equal(h.told(1).at(-1), '{"env":["[masked DEPLOY_PASSWORD]"]}')
  t.notMatch(fs.readFileSync(h.journal, 'utf8'), 'correct-horse')
})

const isSummary = ({ system }) => /summary/.test(system ?? '')
const OVERFLOW = {
  status: 400,
  body: {
    type: 'error',
    error: { type: 'invalid_request_error', message: 'prompt is too long: 9 tokens > 8 maximum' },
  },
}

for (const protocol of PROTOCOLS) {
  t.test(
    `${protocol}: near its context limit a conversation is compacted, in a charged step that replays`,
    async (t) => {
      let rounds = 0
      const reply = (request) => {
        if (isSummary(request)) return { text: 'SO FAR' }
        return ++rounds <= 7 ? { reasoning: 'hmm', ...echo(`${rounds}`) } : { text: 'done' }
      }
      const h = await served(t, reply, { protocol, config: { contextTokens: 6000 } })
      const flow = echoing({
        prompt: 'THE TASK',
        tools: [echoTool({ run: ({ text }) => `${text} ${'word '.repeat(700)}` })],
      })
      t.match(await h.run(flow), { output: 'done', spend: { rounds: 9 } })
      t.match(await h.step('a/compact'), { kind: 'model', spend: { rounds: 1 } })
      t.match(h.told(-1).join('\n'), /^THE TASK.*SO FAR.*\n7 word/s)

      const last = h.server.requests.at(-1).body
      await h.crashAfter(({ name }) => name === 'test.echo')
      await h.resume(flow, { model: configOf(h.server) })
      t.same(h.server.requests.at(-1).body, last, 'a model with a larger window gets the same conversation')
    },
  )
}

t.test("a provider's overflow error compacts, and one that compaction cannot fix is an error", async (t) => {
  const h = await served(t, [echo('one'), OVERFLOW, OVERFLOW, { text: 'SO FAR' }, { text: 'done' }])
  t.equal((await h.run(echoing())).output, 'done')
  const hopeless = await served(t, () => OVERFLOW)
  t.match(await hopeless.run(echoing()), { error: { code: 'context_overflow' } })
  t.equal(hopeless.server.requests.length, 1)
})

t.test('agents of one thread continue one conversation, also across a resume', async (t) => {
  const h = await served(t, [
    { reasoning: 'hmm', ...echo('one') },
    { text: 'A' },
    { text: 'apart' },
    { text: 'B' },
    { text: 'B' },
  ])
  const flow = async () => {
    await step('wrapper', echoing({ prompt: 'first', thread: 'chat' }))
    await agent('b', { prompt: 'alone' })
    return agent('c', { prompt: 'second', thread: 'chat', tools: [echoTool()] })
  }
  await h.run(flow)
  t.same(h.told(2), ['alone'])
  t.same(h.told(3), ['first', '', 'one', 'A', 'second'])
  await h.crashAfter(({ id }) => id === 'b')
  await h.resume(flow)
  t.same(h.server.requests[4].body, h.server.requests[3].body)
})

t.test('two agents cannot use a thread at once', async (t) => {
  const h = await served(t, () => ({ text: 'hi' }))
  const talk = echoing({ thread: 'chat' })
  t.match(await h.run(() => Promise.all([talk(), talk()])), { error: { code: 'thread_busy' } })
})

t.test('a custom model needs only a name and generate', async (t) => {
  const generate = async ({ messages, effort }) => ({
    parts: [{ type: 'text', text: `${messages[0].content[0].text} ${effort}` }],
    stop: 'end',
    usage: { inputTokens: 3, outputTokens: 2, usd: 0.25 },
  })
  const h = await served(t, [])
  const result = await h.run(() => agent('a', { prompt: 'hi', effort: 'low', model: { name: 'mine:1', generate } }))
  t.match(result, { output: 'hi low', spend: { input_tokens: 3, output_tokens: 2, usd: 0.25 } })
})

t.test("an agent's model inherits the run's URL and key, even if it sets them to undefined", async (t) => {
  const h = await served(t, [{ text: 'done' }], { protocol: 'chat', config: { name: 'local:main', apiKey: 'shared' } })
  const model = { name: 'local:other', baseUrl: undefined, apiKey: undefined }
  t.equal((await h.run(() => agent('a', { prompt: 'go', model }))).output, 'done')
  t.equal(h.server.requests[0].headers.authorization, 'Bearer shared')
})

t.test('a misspelt option or a malformed tool is refused', async (t) => {
  t.throws(() => agent('a', { prompt: 'x', maxRound: 3 }), /Did you mean "maxRounds"/)
  t.throws(() => agent('a', { prompt: 'x', tools: [echoTool(), echoTool()] }), /no two may share a name/)
  t.throws(() => tool({ name: 'x', input: z.object({}), run() {} }), /"description" is missing/)
})

for (const [summary, code] of [
  [{ text: 'I will not.', stop: 'refusal' }, 'refusal'],
  [{ text: 'Half of', stop: 'length' }, 'truncated'],
  [{ text: '' }, 'empty_summary'],
]) {
  t.test(`an unusable summary fails as ${code}, and does not replace the conversation`, async (t) => {
    const h = await served(t, [echo('one'), OVERFLOW, summary, { text: 'SO FAR' }, { text: 'done' }])
    t.match(await h.run(echoing()), { error: { code } })
    t.equal((await h.resume(echoing())).output, 'done')
    t.match(h.told(3).join(), /Result of test.echo/)
  })
}

t.test('a reply is not replayed against a different tool result', async (t) => {
  const h = await served(t, [echo('x'), echo('y'), { status: 401 }])
  await h.run(echoing({ tools: [echoTool({ run: () => Promise.reject(new Error('no')) })] }))
  await t.rejects(h.resume(echoing(), { answers: { 'a/model#3': 'hi' } }), { code: 'unknown_step' })
  await t.rejects(h.resume(echoing(), { retry: ['a/test.echo'] }), { code: 'changed_step', message: /a\/model#2/ })
})

t.test('an agent that spends its rounds on invalid answers reports what was wrong with the last', async (t) => {
  const h = await served(t, () => ({ text: '{"n": "x"}' }))
  const { error } = await h.run(() => agent('a', { prompt: 'go', output: z.object({ n: z.int() }), maxRounds: 2 }))
  t.match(error, { code: 'limit', message: /Its last answer does not fit the schema:\nn: .*expected number/ })
})
