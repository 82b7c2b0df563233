// The mistakes that small models, and the servers that run them, make.
import fs from 'node:fs'
import { agent, tool, z } from 'stepbook'
import { repo } from 'stepbook/tools'
import t from 'tap'
import { echo, echoTool, served } from '../support/agents.js'
import { harness } from '../support/run.js'

t.jobs = 4
const DONE = { text: 'done' }
const scripted = (t, turns, envelope) => harness(t, { turns, envelope: { allowed_tools: ['test.echo'], ...envelope } })
const calling = (...names) => ({ calls: names.map((name) => ({ name, input: { text: name } })) })
const echoing = (options, ran) => () => agent('a', { prompt: 'go', tools: [echoTool({}, ran)], ...options })

/** What a tool with this schema is given when the model sends these arguments, or undefined if it does not run. */
async function received(t, input, given) {
  const h = scripted(t, [{ calls: [{ name: 'test.echo', input: given }] }, DONE])
  let got
  await h.run(
    echoing({ tools: [tool({ name: 'test.echo', description: 'Saves.', input, run: (value) => (got = value) })] }),
  )
  return got
}

t.test('unambiguous argument mistakes are converted, at any depth', async (t) => {
  const row = z.object({ count: z.int(), note: z.string().optional() }).meta({ id: 'Row' })
  const cases = [
    [
      z.object({ rows: z.array(row), more: row }),
      { rows: '[{"count":"2","note":null}]', more: '{"count":3}' },
      { rows: [{ count: 2 }], more: { count: 3 } },
    ],
    [z.object({ on: z.boolean(), at: z.number().nullable() }), { on: 'false', at: 'null' }, { on: false, at: null }],
    [z.object({ limit: z.number().default(5) }), { limit: null }, { limit: 5 }],
    [z.object({ pair: z.tuple([z.string(), z.number()]) }), { pair: ['1', '2'] }, { pair: ['1', 2] }],
    [z.object({ by: z.record(z.string(), z.number()) }), { by: { a: '1.5' } }, { by: { a: 1.5 } }],
    [z.union([z.object({ a: z.number() }), z.object({ b: z.string() })]), { a: '1' }, { a: 1 }],
    [z.object({ n: z.number() }), '{"n": 1}', { n: 1 }],
    [{ type: 'object', properties: { n: { enum: [1, 2] } } }, { n: '2' }, { n: 2 }],
  ]
  for (const [schema, given, wanted] of cases)
    t.strictSame(await received(t, schema, given), wanted, JSON.stringify(given))
})

t.test('valid or ambiguous arguments are not converted', async (t) => {
  const either = z.object({ id: z.union([z.string(), z.number()]), note: z.string().nullish(), n: z.number() })
  t.strictSame(await received(t, either, { id: '7', note: null, n: '1' }), { id: '7', note: null, n: 1 })
  const ownWay = z.object({ list: z.preprocess((text) => JSON.parse(text), z.array(z.number())) })
  t.strictSame(await received(t, ownWay, { list: '[1]' }), { list: [1] })
  for (const n of ['', '007', '1,5', '12345678901234567890', '1e999', null, '[1]']) {
    t.equal(await received(t, z.object({ n: z.number() }), { n }), undefined, JSON.stringify(n))
  }
})

t.test('an error result says what is missing, and which arguments the tool takes', async (t) => {
  const h = await served(t, [{ calls: [{ name: 'test_echo' }] }, DONE])
  await h.run(echoing({ tools: [echoTool({ input: z.object({ text: z.string(), times: z.int().optional() }) })] }))
  t.match(h.told(1).at(-1), /text: it is missing.*text \(string\), times \(integer, optional\)/s)
})

t.test('chat markup around an offered tool name is stripped, with a warning', async (t) => {
  const names = [
    'functions.test_echo',
    'default_api:test.echo',
    'test_echo<|channel|>commentary',
    'functions.test_echo:3',
  ]
  const h = scripted(t, [calling(...names), DONE])
  const ran = []
  t.match(await h.run(echoing({}, ran)), { output: 'done', spend: { tool_calls: 4 } })
  t.strictSame(ran, names)
  t.strictSame(await h.warnings(), Array(4).fill('tool_name_repaired'))
})

t.test('the envelope applies to the stripped name, and a name that it knows is left alone', async (t) => {
  const cases = [
    ['functions.shell_exec', { forbidden_tools: ['shell.*'] }, /^forbidden tool: shell.exec/],
    ['functions.test.echo', { forbidden_tools: ['functions.*'] }, /^forbidden tool: functions.test.echo/],
    ['functions.made_up', {}, /^unnamed tool: functions.made_up/],
    ['other.test.echo', {}, /^unnamed tool: other.test.echo/],
  ]
  for (const [name, envelope, reason] of cases) {
    const ran = []
    t.match(await scripted(t, [calling(name)], envelope).run(echoing({}, ran)), { status: 'aborted', reason })
    t.strictSame(ran, [])
  }
})

t.test('an override resumes past an unlisted tool with the call rejected, for that reply only', async (t) => {
  const h = scripted(t, [calling('test.echo', 'extra', 'made_up'), calling('made_up'), DONE])
  const ran = []
  const flow = echoing({ tools: [echoTool({}, ran), echoTool({ name: 'extra' }, ran)] })
  await h.run(flow)
  await t.rejects(h.resume(flow), { code: 'aborted_run', message: /refuse that call.*--override/ })
  await t.rejects(h.resume(flow, { override: ' ' }), { code: 'aborted_run' })

  t.match(await h.resume(flow, { override: 'a slip' }), { reason: /^unnamed tool: made_up/, spend: { tool_calls: 3 } })
  t.strictSame(ran, ['test.echo'], 'a tool that the envelope withholds does not run')
  t.match(await h.step('a/extra'), { error: { code: 'unknown_tool', message: /which are: test_echo\./ } })
  t.hasStrict((await h.records('resume'))[0], { refused: 'a/model', override: 'a slip', envelope: undefined })

  await h.crashAfter(({ type, id }) => type === 'step' && id === 'a/test.echo')
  t.match(await h.resume(flow), { spend: { tool_calls: 3 } }, 'the override outlasts a crash in mid-reply')
  t.match(await h.resume(flow, { override: 'again' }), { output: 'done' })
})

t.test('an override alone does not resume past a forbidden tool or a cap', async (t) => {
  for (const envelope of [{ forbidden_tools: ['shell.exec'] }, { max_rounds: 0 }]) {
    const h = scripted(t, [calling('shell.exec')], envelope)
    await h.run(echoing())
    await t.rejects(h.resume(echoing(), { override: 'please' }), { code: 'aborted_run' })
  }
  const h = scripted(t, [calling('made_up', 'shell.exec')], { forbidden_tools: ['shell.exec'] })
  await h.run(echoing())
  t.match(await h.resume(echoing(), { override: 'please' }), { reason: /^forbidden tool/, spend: { tool_calls: 0 } })
})

t.test('a tool call written as text is not an answer: the model is told, and continues', async (t) => {
  const call = '{"name": "test_echo", "arguments": {"text": "a"}}'
  const texts = [
    `<tool_call>\n${call}\n</tool_call>`,
    `I will echo it.\n<tool_call>${call}`,
    '<tool_call>[]</tool_call>',
    call,
    `[${call}]`,
    `${call}\n${call}`,
    `I will call: ${call} Done.`,
    `\`\`\`xml\n<tools>${call}</tools>\n\`\`\`\nDone.`,
    `{"tool_calls": [{"function": ${call.replace('test_', 'functions.test_')}}]}`,
    '[test_echo(text="a")]',
    `Calling it now:\n\`\`\`json\n${call}\n\`\`\``,
    '{"type": "function", "function": {"name": "test.echo", "parameters": {}}}',
    '<function=test_echo>\n<parameter=text>a</parameter>\n</function>',
    '[TOOL_CALLS]test_echo[ARGS]{}',
    '<|tool_calls_section_begin|><|tool_call_begin|>functions.test_echo:0',
    '```tool_code\nprint(default_api.test_echo(text="a"))\n```',
  ]
  const h = await served(t, [...texts.map((text) => ({ text })), echo('a'), DONE], { protocol: 'chat' })
  const ran = []
  t.equal((await h.run(echoing({ maxRounds: 30 }, ran))).output, 'done')
  t.strictSame(ran, ['a'])
  t.match(h.told(1).at(-1), /tool call as plain text, so no tool ran/)
  t.equal((await h.warnings()).filter((code) => code === 'call_as_text').length, texts.length)
})

t.test('an answer that only mentions tool calls is accepted', async (t) => {
  const cases = [
    ['The parser looks for `<tool_call>` before test_echo.'],
    ['It prints:\n```\n<tool_call>{"name": "test_echo"}\n```\nThat is all.'],
    ['A <tool_call> tag opens a call, in latest_echoes too.'],
    ['{"name": "Ada", "arguments": ["none"]}'],
    ['<tool_call>{"name": "test_echo"}</tool_call>', { tools: [] }],
    ['{"name":"test_echo","arguments":"a"}', { output: z.object({ name: z.string(), arguments: z.string() }) }],
  ]
  for (const [text, options] of cases) {
    t.match(await scripted(t, [{ text }]).run(echoing(options)), { status: 'completed', spend: { rounds: 1 } }, text)
  }
})

t.test('an empty reply is not an answer, and an agent that returns nothing else fails', async (t) => {
  const h = await served(t, [echo('a'), { reasoning: 'hmm' }, DONE])
  t.equal((await h.run(echoing())).output, 'done')
  t.match(h.told(2).at(-1), /^Your reply was empty/)
  const mute = scripted(t, [{ text: ' \n', repeat: true }])
  t.match(await mute.run(echoing({ maxRounds: 2 })), { error: { code: 'limit', message: /Its last answer was empty/ } })
})

t.test('the output schema is enforced after an invalid answer, and in the last round', async (t) => {
  const h = await served(t, [echo('a'), { text: 'Five' }, { text: '{}' }, echo('b'), { text: '{"n": 5}' }], {
    protocol: 'chat',
  })
  t.match(await h.run(echoing({ output: z.object({ n: z.int() }), maxRounds: 5 })), { output: { n: 5 } })
  t.strictSame(
    h.server.requests.map(({ body, tools }) => (body.response_format ? 'schema' : tools.join())),
    ['test_echo', 'test_echo', 'schema', 'test_echo', 'schema'],
  )
})

t.test("the runner's notices join the last result, for templates that refuse a user's message there", async (t) => {
  const h = await served(t, [echo('a'), echo('a'), DONE], { protocol: 'chat' })
  await h.run(echoing({ maxRounds: 3 }))
  t.match(h.server.requests[2].messages.at(-1), { role: 'tool', text: /^a\n\nYou have repeated.*last round/s })
})

t.test('a reply that was recorded unrepaired replays as it ran', async (t) => {
  const h = scripted(t, [{ calls: [{ name: 'test.echo', input: { n: 'x' } }] }, DONE])
  const flow = echoing({ tools: [echoTool({ input: z.object({ n: z.number() }), approve: true })] })
  await h.run(flow)
  await h.crashAfter(({ type, kind }) => type === 'step' && kind === 'tool')
  fs.writeFileSync(h.journal, fs.readFileSync(h.journal, 'utf8').replaceAll('{"n":"x"}', '{"n":"1"}'))
  t.match(await h.resume(flow), { output: 'done' }, 'it asks for no approval of a call that had failed')
})

t.test("notes on a built-in tool's arguments reach the model, and are not in what a resume compares", async (t) => {
  const h = await served(t, [DONE], { envelope: { allowed_tools: ['repo.read'] } })
  await h.run(echoing({ tools: [{ ...repo.read, description: 'Read one.' }] }))
  t.match(h.server.requests[0].body.tools[0].input_schema.properties.path.description, /Relative/)
  t.equal((await h.step('a')).input.digest, '7a5d9e48f4ea2868', 'as runs in format 1 have recorded it')
})

t.test("arguments too deep to store, and a non-numeric charge, fail with the runner's own errors", async (t) => {
  const input = JSON.parse(`{"a":${'['.repeat(20_000)}${']'.repeat(20_000)}}`)
  const usage = { inputTokens: 1, outputTokens: 1 }
  for (const [reply, code] of [
    [{ parts: [{ type: 'call', id: 'a', name: 'test.echo', input }], usage }, 'unstorable'],
    [{ parts: [{ type: 'text', text: 'Hi' }], usd: NaN }, 'bad_reply'],
  ]) {
    const model = { name: 'mine:1', generate: async () => ({ stop: 'end', ...reply }) }
    t.match(await scripted(t, []).run(echoing({ model })), { error: { code } })
  }
})
