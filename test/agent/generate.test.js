// A loop of the user's own, on `generate` and `runTools`.
import fs from 'node:fs'
import t from 'tap'
import { generate, runTools, step, z } from 'stepbook'
import { assertReplays, assertResumable, scriptedModel } from 'stepbook/testkit'
import { echo, echoTool, PROTOCOLS, QUICK_RETRIES, served } from '../support/agents.js'
import { cli } from '../support/cli.js'
import { PNG } from '../support/model-server/client.js'
import { flowOf, project } from '../support/project.js'
import { harness, ROOMY } from '../support/run.js'

/** The loop of docs/agents.md. `edit` may change the messages before each call. */
async function loop(tools, { edit, messages = [{ role: 'user', content: 'Go.' }], ...options } = {}) {
  for (;;) {
    edit?.(messages)
    const reply = await generate('think', { system: 'Be brief.', messages, tools, retries: QUICK_RETRIES, ...options })
    messages.push(reply.message)
    if (reply.calls.length === 0) return reply.text
    messages.push(await runTools('act', reply.calls, tools))
  }
}

for (const protocol of PROTOCOLS) {
  t.test(`${protocol}: the loop is retried, metered, and resumed in mid-conversation`, async (t) => {
    const turns = [
      { ...echo('a', 'b'), reasoning: 'Hm.' },
      { status: 529 },
      echo('c'),
      { text: 'Done.' },
      { text: 'Again.' },
    ]
    const h = await served(t, turns, { protocol })
    const ran = []
    const flow = () => loop([echoTool({}, ran)])
    const { output, spend } = await h.run(flow)
    const { tally } = h.server
    t.equal(output, 'Done.')
    t.has(spend, { rounds: 3, tool_calls: 3, input_tokens: tally.inputTokens, output_tokens: tally.outputTokens })
    t.equal(await assertReplays(flow, h.folder), 8)

    await h.crashAfter(({ type, id }) => type === 'step' && id === 'act#2')
    t.equal((await h.resume(flow)).output, 'Again.')
    t.same(ran, ['a', 'b', 'c'])
    t.same(h.server.requests.at(-1).body, h.server.requests.at(-2).body)
  })
}

t.test('it resumes to the same result after a crash at any record', async (t) => {
  const failing = echoTool({ name: 'test.fail', run: () => Promise.reject(new Error('no')) })
  const model = scriptedModel([{ calls: [{ name: 'test.fail', input: { text: 'a' } }, ...echo('b').calls] }, 'Done.'])
  const envelope = { ...ROOMY, allowed_tools: ['test.echo', 'test.fail'] }
  await t.resolves(assertResumable(() => loop([echoTool(), failing]), { model, envelope }))
})

t.test('the tool lists and caps hold, and none of a batch runs unless all may', async (t) => {
  for (const [calls, envelope, reason] of [
    [[{ name: 'made_up' }], {}, /^unnamed tool: made_up/],
    [echo('b').calls, { max_tool_calls: 1 }, /^tool cap/],
  ]) {
    const h = await served(t, [{ calls: [...echo('a').calls, ...calls] }, { text: 'Done.' }], { envelope })
    const ran = []
    const flow = () => loop([echoTool({}, ran), echoTool({ name: 'test.other' })])
    t.match(await h.run(flow), { status: 'aborted', reason })
    t.same([ran, h.server.requests[0].tools, await h.warnings()], [[], ['test_echo'], ['tool_withheld']])
    if (calls[0].name !== 'made_up') continue
    t.has(await h.resume(flow, { override: 'it made that up' }), { output: 'Done.' })
    t.match(h.told(1).slice(-2), ['a', /not one of your tools/])
  }
})

t.test('an approval gives its call as data, and a denial gives the model its reason', async (t) => {
  const h = await served(t, [echo('a', 'b', 'c'), { text: 'Done.' }])
  const ran = []
  const flow = () => loop([echoTool({ approve: true }, ran)])
  const { waiting } = await h.run(flow)
  t.has(waiting[0], { id: 'act/approve', tool: 'test.echo', input: { text: 'a' }, schema: { type: 'boolean' } })
  await t.rejects(h.resume(flow, { answers: { 'act/approve': 'perhaps' } }), { code: 'bad_answer' })
  const answers = {
    'act/approve': { approved: false, reason: 'Too much.' },
    'approve#2': true,
    'approve#3': 'no: Ask Sales.',
  }
  t.has(await h.resume(flow, { answers }), { output: 'Done.' })
  t.same(ran, ['b'])
  t.match(h.told(1).slice(-3), [/denied.*Too much\./, 'b', /denied.*Ask Sales\./])
})

t.test('the calls of a reply that was cut off do not run, and a cut-off answer is an error', async (t) => {
  const h = await served(t, [{ ...echo('a'), stop: 'length' }, { text: 'word'.repeat(99) }], { protocol: 'chat' })
  const ran = []
  t.has(await h.run(() => loop([echoTool({}, ran)], { maxOutputTokens: 50 })), {
    status: 'failed',
    error: { code: 'truncated' },
  })
  t.same(ran, [])
})

t.test('a typed answer is parsed, and an invalid one fails so that a resume asks again', async (t) => {
  const h = await served(t, [{ text: '{"n":"x"}' }, { text: '{"n":3}' }])
  const flow = () => generate('count', { prompt: 'Count.', output: z.object({ n: z.number() }) })
  t.has(await h.run(flow), { status: 'failed', error: { code: 'bad_output' } })
  t.has((await h.resume(flow)).output, {
    output: { n: 3 },
    text: '{"n":3}',
    calls: [],
    stop: 'end',
    usage: { outputTokens: 2 },
  })
})

t.test('messages are JSON that a later run, on another provider, continues', async (t) => {
  const camera = echoTool({ run: () => ({ type: 'image', mediaType: 'image/png', data: Buffer.from(PNG, 'base64') }) })
  const first = await served(t, [{ ...echo('a'), reasoning: 'Hm.' }, { text: 'A dot.' }])
  const messages = [{ role: 'user', content: 'Look.' }]
  await first.run(() => loop([camera], { messages }))
  const stored = JSON.parse(JSON.stringify(messages))
  t.same(stored, messages)

  const second = await served(t, [{ text: 'Clear.' }], { protocol: 'responses' })
  t.has(await second.run(() => loop([camera], { messages: [...stored, { role: 'user', content: 'Colour?' }] })), {
    output: 'Clear.',
  })
  t.match(second.server.requests[0].messages, [
    { text: 'Look.' },
    { calls: [{}] },
    { images: [PNG] },
    { text: 'A dot.' },
    { text: 'Colour?' },
  ])
})

const EDITS = {
  keeps: undefined,
  trims: (messages) => messages.length > 9 && messages.splice(1, 2),
  edits(messages) {
    const old = messages.at(-5)
    if (old?.role === 'tools') old.results[0].content = [{ type: 'text', text: '(left out)' }]
  },
}
for (const [name, edit] of Object.entries(EDITS)) {
  t.test(
    `the journal holds each text once when the loop ${name} its messages, and says what each call was sent`,
    async (t) => {
      const turns = [...Array.from({ length: 12 }, (_, at) => ({ ...echo(`${at}`), text: `<remark ${at}>` })), 'Done.']
      const model = scriptedModel(turns)
      const h = harness(t, { envelope: { allowed_tools: ['test.echo'] } })
      const flow = () => loop([echoTool({ run: ({ text }) => `<page ${text}>` })], { edit })
      await h.run(flow, { model })
      await h.crashAfter(({ type, id }) => type === 'step' && id === 'think#6')
      t.has(await h.resume(flow, { model }), { output: 'Done.' })
      const journal = fs.readFileSync(h.journal, 'utf8')
      const texts = journal.match(/<\w+ \d+>|Be brief\.|Echoes\./g)
      t.same([texts.length, new Set(texts).size], [26, 26])

      const steps = new Map((await h.records('step')).map((record) => [record.id, record]))
      const textOf = ({ parts, content = parts }) => content[0].text
      const sentTo = (id) =>
        steps.get(id).input.request.messages.flatMap((entry) => {
          if (entry.step)
            return [...sentTo(entry.step), textOf(steps.get(entry.step).output)].slice(entry.from, entry.to)
          return entry.result ? steps.get(entry.result).output : textOf(entry)
        })
      t.same(sentTo('think#13'), model.requests.at(-1).messages.map(textOf))
      t.match((await cli(['show', h.folder, 'think'])).stdout, /Be brief\.[^]*Go\.[^]*<remark 0>/)
    },
  )
}

t.test('a call that extends another is estimated from the count that the provider gave', async (t) => {
  const h = await served(t, [{ ...echo('a'), usage: { input: 100, output: 10 } }, { text: 'Done.' }])
  await h.run(() => loop([echoTool()], { messages: [{ role: 'user', content: 'word '.repeat(5000) }] }))
  const reserved = (await h.records('start'))
    .filter(({ kind }) => kind === 'model')
    .map((record) => record.reserved.input_tokens)
  t.ok(reserved[0] > 5000 && reserved[1] > 110 && reserved[1] < 250, String(reserved))
})

t.test('a resume refuses changed messages, and shows them', async (t) => {
  const h = await served(t, [{ text: 'One.' }])
  await h.run(() => generate('ask', { prompt: 'the old prompt' }))
  await h.crashAfter()
  await t.rejects(
    h.resume(() => generate('ask', { prompt: 'the new prompt' })),
    { code: 'changed_step', message: /old prompt[^]*new prompt/ },
  )
})

t.test("a parent's retry keeps the tool failures that the model has seen", async (t) => {
  const h = await served(t, [echo('a'), { text: 'Done.' }])
  let calls = 0
  const tools = [echoTool({ run: () => Promise.reject(new Error(`failure ${++calls}`)) })]
  const body = async (_input, { attempt }) =>
    (await loop(tools)) && attempt === 1 ? Promise.reject(new Error('again')) : 'ok'
  t.has(await h.run(() => step('outer', body, { retries: QUICK_RETRIES })), {
    output: 'ok',
    spend: { rounds: 2, tool_calls: 1 },
  })
})

t.test('mistakes are named before anything is sent', async (t) => {
  const reply = { role: 'assistant', parts: [{ type: 'call', id: 'c1', name: 'x', input: {} }] }
  const user = { role: 'user', content: 'Hi' }
  for (const [call, message] of [
    [() => generate('g', {}), /messages or a prompt/],
    [() => generate('g', { messages: [] }), /must not be empty/],
    [() => generate('g', { messages: [{ role: 'system', content: 'x' }] }), /goes in system/],
    [() => generate('g', { messages: [user, reply] }), /the call c1 has no result/],
    [
      () =>
        generate('g', {
          messages: [user, { role: 'tools', results: [{ callId: 'c1', name: 'x', content: [], isError: false }] }],
        }),
      /follows no such call/,
    ],
    [() => generate('g', { prompt: 'Hi', toolChoice: { tool: 'x' } }), /its tools are: none/],
    [() => generate('g', { prompt: 'Hi', model: [] }), /"model"/],
    [() => runTools('r', { calls: [] }, []), /the calls that generate\(\) returned/],
    [() => runTools('r', []), /"tools" is missing/],
  ]) {
    t.match((await harness(t).run(call)).error, { code: 'bad_option', message })
  }
})

t.test('a rehearsal stops the loop under every hostile model', async (t) => {
  const preamble = `const { generate, runTools, tool } = stepbook; const tools = [tool({ name: 'search', description: '', input: z.object({ query: z.string() }), run: () => '' })]`
  const body = `const messages = [{ role: 'user', content: 'Go.' }]
    for (;;) {
      const reply = await generate('think', { messages, tools })
      messages.push(reply.message)
      if (reply.calls.length === 0) return reply.text
      messages.push(await runTools('act', reply.calls, tools))
    }`
  const p = project(t, {
    'flow.ts': flowOf(body, preamble),
    'envelope.json': { ...ROOMY, max_rounds: 6, allowed_tools: ['search'] },
  })
  const { code, json } = await p.cli(['rehearse', '--envelope', 'envelope.json', '--json'])
  t.equal(code, 0)
  t.notOk(json.scenarios.some(({ stopped_by }) => stopped_by === 'its own loop'))
})
