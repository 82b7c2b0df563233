import t from 'tap'
import { z } from 'zod'
import { connect } from '#lib/providers/connect.js'
import {
  answered,
  asker,
  callsOf,
  failureOf,
  PNG,
  PROTOCOLS,
  result,
  search,
  setUp,
  text,
  user,
} from '../support/model-server/client.js'

const searching = { name: 'repo_search', input: { query: 'bug' } }
const said = ({ parts }) => parts.map(({ type, text, name }) => [type, text ?? name])
const transcript = ({ messages }) => messages.map(({ role, text }) => [role, text])
const formatOf = ({ body }) => body.output_config?.format ?? body.text?.format ?? body.response_format?.json_schema

for (const protocol of PROTOCOLS) {
  const start = (t, reply, config) => setUp(t, { protocol, reply, config })
  const hosted = protocol === 'chat' ? 'openrouter' : undefined

  t.test(protocol, async (t) => {
    t.test('a reply streams in, with the usage that the server bills', async (t) => {
      const { server, ask } = await start(t, [{ reasoning: 'They greet me.', text: 'Héllo 世界 🙂' }])
      const deltas = { text: [], reasoning: [] }
      const reply = await ask({ system: 'Be brief.', onDelta: ({ type, text }) => deltas[type].push(text) })

      t.strictSame(said(reply), [
        ['reasoning', 'They greet me.'],
        ['text', 'Héllo 世界 🙂'],
      ])
      t.strictSame(deltas, { reasoning: ['They gr', 'eet me.'], text: ['Héllo', ' 世界 🙂'] })
      t.equal(reply.stop, 'end')
      t.equal(reply.warnings, undefined)
      t.strictSame(reply.usage, { inputTokens: server.tally.inputTokens, outputTokens: server.tally.outputTokens })
      t.has(server.requests, [{ system: 'Be brief.', maxOutputTokens: 2000, body: { stream: true } }])
    })

    t.test('tools go out under legal names, and calls come back under declared ones', async (t) => {
      const { server, ask } = await start(t, [
        { calls: [searching, { name: 'shell_exec' }, { name: 'net.fetch' }] },
        { text: 'Done' },
      ])
      const reply = await ask({ tools: [search] })
      const [first, second, third] = callsOf(reply)
      t.strictSame(server.requests[0].tools, ['repo_search'])
      t.strictSame([first.name, second.name, third.name], ['repo.search', 'shell_exec', 'net.fetch'])
      t.strictSame(first.input, { query: 'bug' })
      t.equal(reply.stop, 'end')

      const results = [result(first, 'a.js'), result(second, 'No such tool', true), result(third, '')]
      await ask({ tools: [search], messages: [user('Hello'), { role: 'assistant', parts: reply.parts }, ...results] })
      t.has(server.requests[1].messages.slice(2), [
        { text: 'a.js', isError: false },
        { text: 'No such tool', isError: true },
        { text: '(no output)' },
      ])
      t.equal(server.tally.toolCalls, 3)
    })

    t.test('tools whose names differ only in punctuation remain distinct', async (t) => {
      const { ask } = await start(t, ({ tools }) => ({ calls: tools.map((name) => ({ name })) }))
      const names = ['repo.search', 'repo_search', 'repo/search']
      const reply = await ask({ tools: names.map((name) => ({ ...search, name })) })
      t.strictSame(
        callsOf(reply).map(({ name }) => name),
        names,
      )
    })

    t.test('reasoning goes back to its own model in every round, and is stored once', async (t) => {
      const thought = (index) => `First thought ${index}.\n\nSecond thought.`
      const { server, ask } = await start(t, (_, index) => ({
        reasoning: thought(index),
        text: 'Looking',
        calls: [searching],
      }))
      const messages = [user('Hello')]
      for (let round = 0; round < 3; round++)
        messages.push(...answered(await ask({ tools: [search], messages }), server.model))

      t.strictSame(
        server.requests[2].messages.flatMap(({ reasoning }) => reasoning ?? []),
        [thought(0), thought(1)],
      )
      t.notMatch(JSON.stringify(messages[1].parts.map(({ native }) => native)), /thought|Looking|bug/)
    })

    t.test('the server notices reasoning that was dropped or altered', async (t) => {
      const { server, ask } = await start(t, [{ reasoning: 'Hmm', calls: [searching] }])
      const [assistant, answer] = answered(await ask(), server.model)
      const [reasoning, call] = assistant.parts
      for (const parts of [[call], [{ ...reasoning, text: 'Huh' }, call]]) {
        await t.rejects(ask({ messages: [user('Hello'), { ...assistant, parts }, answer] }), { code: 'bad_request' })
      }
      t.equal(server.rejections.length, 2)
    })

    t.test('a compacted conversation is accepted without its reasoning', async (t) => {
      const { server, ask } = await start(t, [
        { reasoning: 'Hmm', text: 'Looking', calls: [searching] },
        { text: 'Done' },
      ])
      const [assistant, answer] = answered(await ask(), server.model)
      const reply = await ask({
        messages: [user('A summary'), { ...assistant, parts: assistant.parts.slice(1) }, answer],
      })
      t.strictSame(said(reply), [['text', 'Done']])
    })

    for (const [other, vendor] of [
      ['anthropic'],
      ['responses'],
      ['chat', 'openrouter'],
      ['chat', 'gemini'],
      ['responses', 'xai'],
    ]) {
      t.test(`it takes over a conversation from another model on ${vendor ?? other}`, async (t) => {
        const before = await setUp(t, {
          protocol: other,
          vendor,
          reply: [{ reasoning: 'Private', text: 'Looking', calls: [searching] }],
        })
        const messages = [
          user('Hello'),
          ...answered(await before.ask({ tools: [search] }), `${before.server.model}-old`),
        ]
        const { server, ask } = await start(t, [{ text: 'Done' }])
        await ask({ tools: [search], messages })
        t.strictSame(transcript(server.requests[0]), [
          ['user', 'Hello'],
          ['assistant', 'Looking'],
          ['tool', 'found'],
        ])
        t.notMatch(JSON.stringify(server.requests[0].body), /Private|signature|"encrypted/)
      })
    }

    t.test('past calls with illegal names, ids or arguments still pair with their results', async (t) => {
      const { server, ask } = await start(t, [{ text: 'Done' }])
      const calls = ['functions.read:0', '', 'same', 'same', 'x'.repeat(100)].map((id, at) => ({
        type: 'call',
        id,
        name: ['not offered!', '', '搜索', 'y'.repeat(200), 'repo.read'][at],
        input: [{}, [1], 'text', null, { path: 'a' }][at],
      }))
      const round = [{ role: 'assistant', parts: calls }, ...calls.map((call, at) => result(call, `result ${at}`))]
      await ask({ messages: [user('Hello'), ...round, ...round] })
      const [assistant, ...results] = server.requests[0].messages.slice(-6)
      t.strictSame(
        results.map(({ callId }) => callId),
        assistant.calls.map(({ id }) => id),
      )
    })

    t.test('empty, repeated and dangling messages are shaped into a legal conversation', async (t) => {
      const { server, ask } = await start(t, [{ text: 'Done' }])
      const call = { type: 'call', id: 'a', name: 'repo.search', input: {} }
      const assistant = (...parts) => ({ role: 'assistant', parts, model: server.model })
      await ask({
        system: ' ',
        messages: [
          assistant(text('Welcome')),
          user('One'),
          user(''),
          assistant(),
          assistant({ type: 'reasoning', text: 'Cut off', native: { field: 'reasoning_content' } }),
          user('Two \ud83d'),
          assistant(text('\n'), call),
          result(call, 'found'),
          user('Last round'),
          assistant(text('Paused')),
        ],
      })
      t.strictSame(transcript(server.requests[0]), [
        ['user', 'Go on.'],
        ['assistant', 'Welcome'],
        ['user', 'One\n\nTwo \ufffd'],
        ['assistant', ''],
        ...(protocol === 'chat'
          ? [['tool', 'found\n\nLast round']]
          : [
              ['tool', 'found'],
              ['user', 'Last round'],
            ]),
        ['assistant', 'Paused'],
        ['user', 'Go on.'],
      ])
    })

    t.test('images reach the model from prompts and from tools, as bytes or base64', async (t) => {
      const { server, ask } = await start(t, [{ text: 'Two pixels' }])
      const image = (data) => ({ type: 'image', mediaType: 'image/png', data })
      const call = { type: 'call', id: 'a', name: 'screenshot', input: {} }
      const bytes = new Uint8Array([0, ...Buffer.from(PNG, 'base64')]).subarray(1)
      await ask({
        messages: [user('Look', image(bytes)), { role: 'assistant', parts: [call] }, result(call, image(PNG))],
      })
      const url = `data:image/png;base64,${PNG}`
      t.strictSame(
        server.requests[0].messages.flatMap(({ images = [] }) => images),
        [url, url],
      )
    })

    t.test('arguments that are not JSON are kept as text, and can be answered', async (t) => {
      const calls = [
        { name: 'repo_search', arguments: "{'query': 1}" },
        { name: 'repo_search', arguments: '' },
      ]
      const { server, ask } = await start(t, [{ calls }, { text: 'Sorry' }])
      const reply = await ask({ tools: [search] })
      t.strictSame(
        callsOf(reply).map(({ input, malformed }) => [input, malformed]),
        [
          [{}, "{'query': 1}"],
          [{}, undefined],
        ],
      )
      await t.resolves(ask({ tools: [search], messages: [user('Hello'), ...answered(reply, server.model)] }))
    })

    t.test('a reply that hits the cap, or refuses, says so', async (t) => {
      const long = { name: 'repo_search', input: { query: 'x'.repeat(500) } }
      const { ask } = await start(t, [{ calls: [long] }, { text: 'No.', stop: 'refusal' }])
      t.match(await ask({ maxOutputTokens: 16 }), {
        stop: 'length',
        usage: { outputTokens: 16 },
        parts: [{ malformed: /^\{"query":"x+$/ }],
      })
      t.has(await ask(), { stop: 'refusal', parts: [text('No.')] })
    })

    t.test('cached tokens count once', async (t) => {
      const { ask } = await start(t, [
        { text: 'Hi', usage: { input: 1000, output: 5, cacheRead: 700, cacheWrite: 200 } },
      ])
      t.strictSame((await ask()).usage, {
        inputTokens: 1000,
        outputTokens: 5,
        cacheReadTokens: 700,
        cacheWriteTokens: 200,
      })
    })

    t.test('usage that is absent or implausible is omitted', async (t) => {
      const usages = [
        null,
        { input: -5, output: 1 },
        { input: 5, output: NaN },
        { input: 0, output: 0 },
        { input: 5, output: 'many' },
      ]
      const { ask } = await start(
        t,
        usages.map((usage) => ({ text: 'Hi', usage })),
      )
      for (const usage of usages) t.notOk('usage' in (await ask()), JSON.stringify(usage))
    })

    t.test('a plain JSON answer to a request for a stream is read', async (t) => {
      const turn = {
        reasoning: 'Hmm',
        text: 'Looking',
        calls: [searching, searching],
        usage: { input: 9, output: 7 },
        plain: true,
      }
      const { server, ask } = await start(t, [turn, { text: 'Done' }])
      const reply = await ask({ tools: [search] })
      t.strictSame(said(reply), [
        ['reasoning', 'Hmm'],
        ['text', 'Looking'],
        ['call', 'repo.search'],
        ['call', 'repo.search'],
      ])
      t.strictSame(reply.usage, { inputTokens: 9, outputTokens: 7 })
      await t.resolves(ask({ tools: [search], messages: [user('Hello'), ...answered(reply, server.model)] }))
    })

    t.test("an output schema uses the provider's mechanism, with its bounds moved to descriptions", async (t) => {
      const { server, ask } = await setUp(t, { protocol, vendor: hosted, reply: [{ text: '{}' }] })
      const verdict = z.discriminatedUnion('kind', [
        z.object({ kind: z.literal('win') }),
        z.object({ kind: z.literal('loss') }),
      ])
      const schema = z.object({
        count: z.int(),
        score: z.number().min(0).describe('How good.'),
        verdict,
        minimum: z.array(z.string().nullable()),
      })
      await ask({ outputSchema: z.toJSONSchema(schema, { io: 'input' }) })
      const { properties } = formatOf(server.requests[0]).schema
      t.strictSame(Object.keys(properties), ['count', 'score', 'verdict', 'minimum'])
      t.strictSame(properties.count, { type: 'integer' })
      t.strictSame(properties.score, { type: 'number', description: 'How good. (minimum: 0)' })
    })

    t.test('a schema that the mechanism cannot express becomes an instruction', async (t) => {
      const { server, ask } = await setUp(t, { protocol, vendor: hosted, reply: () => ({ text: '{}' }) })
      const tree = z.object({
        get children() {
          return z.array(tree)
        },
      })
      const schemas = [
        z.array(z.string()),
        z.object({ counts: z.record(z.string(), z.number()) }),
        z.object({ any: z.unknown() }),
        tree,
      ]
      for (const schema of schemas) {
        await ask({ system: 'Be brief.', outputSchema: z.toJSONSchema(schema) })
        t.equal(formatOf(server.requests.at(-1)), undefined)
        t.match(server.requests.at(-1).system, /^Be brief\.\n\n.*JSON Schema.*\n\{"type"/)
      }
    })

    t.test('provider fields are sent, but one that raises the cap is rejected before sending', async (t) => {
      const { server, ask } = await start(t, [{ text: 'Hi' }])
      await ask({ providerFields: { metadata: { user_id: 'me' } } })
      t.strictSame(server.requests[0].body.metadata, { user_id: 'me' })
      await t.rejects(ask({ providerFields: { max_tokens: 1e6 } }), {
        code: 'bad_provider_field',
        failure: { transient: false, billed: false },
      })
      t.equal(server.requests.length, 1)
    })

    t.test('half a reply is a billed, transient failure that keeps what arrived', async (t) => {
      const { server, ask } = await start(t, [
        { text: 'The answer is', cut: true },
        { text: 'The answer is', fail: true },
      ])
      for (const code of ['stream_cut', 'overloaded']) {
        const error = await failureOf(ask())
        t.has(error, {
          name: 'ModelError',
          code,
          failure: { transient: true, billed: true, partial: [text('The answer is')] },
        })
        t.equal(error.failure.usage, undefined)
      }
      t.equal(server.tally.rounds, 2, 'and each is one attempt')
    })

    t.test('an HTTP error is free, and transient only if waiting can help', async (t) => {
      const cases = [
        [400, 'bad_request', false],
        [401, 'bad_key', false],
        [402, 'quota', false],
        [403, 'forbidden', false],
        [404, 'not_found', false],
        [408, 'timeout', true],
        [409, 'server_error', true],
        [413, 'context_overflow', false],
        [429, 'rate_limit', true],
        [500, 'server_error', true],
        [529, 'overloaded', true],
      ]
      const { server, ask } = await start(
        t,
        cases.map(([status]) => ({ status })),
      )
      for (const [status, code, transient] of cases) {
        const error = await failureOf(ask())
        t.strictSame([error.code, error.failure], [code, { transient, billed: false }], `${status}`)
        t.match(error.message, `${server.model}: HTTP ${status} (the test asked for a ${status}).`)
      }
      t.equal(server.tally.rounds, 0)
    })

    t.test('a silent server is a billed timeout that names the setting', async (t) => {
      const slow = await start(t, [{ delayMs: 600_000 }], { firstByteSeconds: 0.2 })
      t.match(await failureOf(slow.ask()), {
        code: 'timeout',
        message: /firstByteSeconds/,
        failure: { transient: true },
      })
      const stalled = await start(t, [{ text: 'Well', hang: true }], { idleSeconds: 0.05, firstByteSeconds: Infinity })
      t.match(await failureOf(stalled.ask()), {
        code: 'timeout',
        message: /idleSeconds/,
        failure: { transient: true, billed: true, partial: [text('Well')] },
      })
    })

    t.test("a cancelled call rejects with the signal's reason", async (t) => {
      const reason = { why: 'the run was stopped' }
      const [waiting, streaming] = [new AbortController(), new AbortController()]
      const { server, ask } = await start(t, (_, index) => {
        if (index === 0) waiting.abort(reason)
        return { text: 'Well', hang: true }
      })
      t.equal(await failureOf(ask({ signal: AbortSignal.abort(reason) })), reason)
      t.equal(server.requests.length, 0)
      t.equal(await failureOf(ask({ signal: waiting.signal })), reason)
      t.equal(await failureOf(ask({ signal: streaming.signal, onDelta: () => streaming.abort(reason) })), reason)
    })

    t.test('a wrong key fails at once, and is not quoted back', async (t) => {
      const { server } = await setUp(t, { protocol, vendor: protocol === 'chat' ? 'nvidia' : undefined, reply: [] })
      const error = await failureOf(
        asker(connect({ name: server.model, baseUrl: server.url, apiKey: 'sk-wrong' }, {}))(),
      )
      t.match(server.rejections[0], 'sk-wrong')
      t.match(error, { code: 'bad_key', message: /\[key\].*_API_KEY/, failure: { transient: false, billed: false } })
      t.notMatch(error.stack, 'sk-wrong')
    })
  })
}
