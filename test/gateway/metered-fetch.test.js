import { createHash } from 'node:crypto'
import fs from 'node:fs'
import { createServer } from 'node:http'
import Anthropic from '@anthropic-ai/sdk'
import OpenAI from 'openai'
import t from 'tap'
import { meteredFetch, step } from 'stepbook'
import { assertReplays, testFlow } from 'stepbook/testkit'
import { cli } from '../support/cli.js'
import { contentsOf, roundOf, sdkServer } from '../support/gateway.js'
import { listen, sse } from '../support/model-server.js'
import { harness, ROOMY, until } from '../support/run.js'

const model = 'gpt-4o-mini'
const said = (content) => [{ role: 'user', content }]
const call = (name = 'look_up') => ({ name, input: { query: 'x' } })
const ENVELOPE = { ...ROOMY, allowed_tools: ['look_up'] }
const REQUESTS = {
  chat: ['/chat/completions', { model, messages: said('Hi') }],
  responses: ['/responses', { model, input: said('Hi') }],
  anthropic: ['/messages', { model: 'claude-sonnet-4-6', max_tokens: 2000, messages: said('Hi') }],
}

async function setUp(t, reply, { protocol = 'chat', envelope, routes } = {}) {
  const server = await sdkServer(t, protocol, reply, { routes })
  const { baseURL, apiKey } = server.options
  const client = new OpenAI({ baseURL, apiKey, fetch: meteredFetch })
  const [path, body] = REQUESTS[protocol]
  const headers = { authorization: `Bearer ${apiKey}`, 'anthropic-version': '2023-06-01' }
  return {
    ...harness(t, { envelope: { ...ENVELOPE, ...envelope } }),
    server,
    client,
    ask: async (content, more) =>
      (await client.chat.completions.create({ model, messages: said(content), ...more })).choices[0].message.content,
    post: (more, to = path) =>
      meteredFetch(baseURL + to, { method: 'POST', headers, body: JSON.stringify({ ...body, ...more }) }),
  }
}

/** Reads a stream into `into.text`, piece by piece. */
async function drain(response, into = { text: '' }) {
  for await (const piece of response.body.pipeThrough(new TextDecoderStream())) into.text += piece
  return into.text
}

for (const protocol of Object.keys(REQUESTS)) {
  t.test(`${protocol}: text streams, and a tool call and the end wait for the journal`, async (t) => {
    let release
    const endAfter = new Promise((resolve) => (release = resolve))
    const h = await setUp(t, [{ text: 'one two', calls: [call()], endAfter }], { protocol })
    const seen = { text: '' }
    let journalAtCall
    const running = h.run(async () => {
      for await (const piece of (await h.post({ stream: true })).body.pipeThrough(new TextDecoderStream())) {
        seen.text += piece
        if (piece.includes('look_up')) journalAtCall ??= fs.readFileSync(h.journal, 'utf8')
      }
    })
    await until(() => seen.text.includes('two'))
    t.notMatch(seen.text, 'look_up')
    release()
    t.has(await running, { status: 'completed', spend: { rounds: 1, tool_calls: 1 } })
    t.match(journalAtCall, /"type":"step".*"name":"look_up"/)
  })

  t.test(
    `${protocol}: a call that the envelope rules out never reaches the caller, and its reply is not lost`,
    async (t) => {
      for (const [envelope, reason] of [
        [{ allowed_tools: [] }, /^unnamed tool: look_up/],
        [{ forbidden_tools: ['look_*'] }, /^forbidden tool: look_up/],
        [{ max_tool_calls: 1 }, /^tool cap/],
      ]) {
        const h = await setUp(t, [{ text: 'Let me see.', calls: [call(), call()] }], { protocol, envelope })
        const seen = { text: '' }
        const flow = async () => drain(await h.post({ stream: true }), seen)
        t.match(await h.run(flow), { status: 'aborted', reason, spend: { rounds: 1, tool_calls: 0 } })
        t.notMatch(seen.text, 'look_up')
        await t.rejects(h.resume(flow, { override: 'refuse it' }), { code: 'aborted_run' })

        const changed = { envelope: ENVELOPE, override: 'allow it' }
        t.match(await h.resume(flow, changed), { output: /look_up/, spend: { rounds: 1, tool_calls: 2 } })
        await h.crashAfter()
        t.match(await h.resume(flow), { output: /look_up/, spend: { rounds: 1, tool_calls: 2 } }, 'counted once')
        t.equal(h.server.requests.length, 1)
      }
    },
  )

  t.test(`${protocol}: the caller gets the provider's own body, and the same on a resume`, async (t) => {
    const text = `It said "yes" \\ é 😀\n${'and so on '.repeat(20)}`
    const h = await setUp(
      t,
      [
        {
          text,
          calls: [{ name: 'look_up', input: { query: text } }],
          headers: { 'x-request-id': 'r1', 'x-account': 'mine' },
        },
      ],
      { protocol },
    )
    const flow = async () => {
      const response = await h.post()
      return [response.status, response.headers.get('x-request-id'), await response.text()]
    }
    const { output } = await h.run(flow)
    t.match(output, [200, 'r1', JSON.stringify(text)])
    await h.crashAfter()
    t.same((await h.resume(flow)).output, output)
    t.has(await h.step('model'), { kind: 'model', output: { stop: 'end', parts: [{ text }, { name: 'look_up' }] } })
    t.notMatch(contentsOf(h.folder), 'x-account')
  })

  t.test(
    `${protocol}: a stream that breaks is an error to the caller, with no tool call, and spends its reservation`,
    async (t) => {
      for (const ending of [{ cut: true }, { fail: true }]) {
        const h = await setUp(t, [{ text: 'Half', calls: [call()], ...ending }], { protocol })
        const seen = { text: '' }
        const { status, spend } = await h.run(async () => drain(await h.post({ stream: true }), seen))
        t.equal(status, 'failed')
        t.notMatch(seen.text, 'look_up')
        t.equal(spend.unconfirmed.output_tokens, h.server.requests[0].maxOutputTokens)
      }
    },
  )

  t.test(
    `${protocol}: the output cap is lowered to what remains, and a reply that it cuts off is a breach`,
    async (t) => {
      const h = await setUp(t, () => ({ text: 'word'.repeat(700) }), {
        protocol,
        envelope: { max_output_tokens: 1000 },
      })
      const cap = { chat: 'max_completion_tokens', responses: 'max_output_tokens', anthropic: 'max_tokens' }[protocol]
      const result = await h.run(async () => {
        for (const round of [1, 2]) await h.post({ [cap]: 800 + round })
      })
      t.match(result, { status: 'aborted', reason: /^output cap/, spend: { output_tokens: 1000 } })
      t.same(
        h.server.requests.map(({ maxOutputTokens }) => maxOutputTokens),
        [801, 300],
      )
    },
  )
}

t.test(
  'a reply that a forbidden tool is in stops the run on a resume too, where the SDK would run it again',
  async (t) => {
    const h = await setUp(t, [{ calls: [call()] }])
    const flow = async () => (await h.post()).text()
    await h.run(flow)
    await h.crashAfter()
    const envelope = { ...ENVELOPE, forbidden_tools: ['look_up'] }
    t.match(await h.resume(flow, { envelope, override: 'too risky' }), { status: 'aborted', reason: /^forbidden tool/ })
  },
)

t.test('a request that sets no cap gets the default one, with a warning if that cuts its reply', async (t) => {
  const h = await setUp(t, [{ text: 'word'.repeat(700) }], { envelope: { max_output_tokens: 1000 } })
  t.match(await h.run(() => h.ask('Hi')), { status: 'completed', spend: { output_tokens: 250 } })
  t.same(await h.warnings(), ['output_capped'])
})

t.test('a thinking budget is kept under a cap that was lowered', async (t) => {
  const h = await setUp(t, [{ text: 'Hm.' }], { protocol: 'anthropic', envelope: { max_output_tokens: 3000 } })
  await h.run(() =>
    h
      .post({ model: 'claude-haiku-4-5', max_tokens: 9000, thinking: { type: 'enabled', budget_tokens: 8000 } })
      .then(drain),
  )
  t.has(h.server.requests[0].body, { max_tokens: 3000, thinking: { budget_tokens: 1500 } })
  t.same(h.server.rejections, [])
})

t.test('usage is asked for, and its chunk is passed on only to a caller that asked too', async (t) => {
  const h = await setUp(t, () => ({ text: 'Hello', usage: { input: 11, output: 7 } }))
  const { output, spend } = await h.run(async () => [
    await h.post({ stream: true }).then(drain),
    await h.post({ stream: true, stream_options: { include_usage: true } }).then(drain),
  ])
  t.same(
    output.map((text) => text.includes('"choices":[]')),
    [false, true],
  )
  t.has(spend, { input_tokens: 22, output_tokens: 14 })
})

t.test("the SDK's own retries each use a round, and a resume skips those that a success replaced", async (t) => {
  const busy = { status: 429, headers: { 'retry-after-ms': '1' } }
  const h = await setUp(t, [busy, busy, { text: 'At last.' }])
  const flow = () => h.ask('Hi')
  t.has(await h.run(flow), { output: 'At last.', spend: { rounds: 3 } })
  t.has((await h.step('model')).spend, { rounds: 1, input_tokens: 0, usd: 0 })
  await h.crashAfter()
  t.has(await h.resume(flow), { output: 'At last.', spend: { rounds: 3 } })
  t.same(await h.warnings(), [])

  const endless = await setUp(t, () => busy, { envelope: { max_rounds: 4 } })
  const hammer = async () => {
    while ((await endless.ask('Hi').catch(({ status }) => status)) === 429);
  }
  t.match(await endless.run(hammer), { reason: /^round cap/ })
  t.equal(endless.server.requests.length, 4)
})

t.test('a resume after a crash replays a failure that the flow went on from', async (t) => {
  const h = await setUp(t, [{ status: 400 }, { text: 'Shorter.' }])
  const flow = () => h.ask('long').catch(async ({ status }) => [status, await h.ask('short')])
  await h.run(flow)
  await h.crashAfter()
  t.same([(await h.resume(flow)).output, h.server.requests.length], [[400, 'Shorter.'], 2])
})

t.test('a resume of a failed run sends its failed requests again, and no others', async (t) => {
  const h = await setUp(t, [{ status: 402 }, { text: 'two' }, { text: 'one' }])
  const flow = async () => {
    const answers = [await h.ask('1').catch(() => undefined), await h.ask('2')]
    return answers.map((answer) => answer.toUpperCase())
  }
  t.has(await h.run(flow), { status: 'failed' })
  t.same([(await h.resume(flow)).output, await h.warnings()], [['ONE', 'TWO'], []])
})

t.test('a call in the older function_call form meets the lists too', async (t) => {
  const message = { role: 'assistant', function_call: { name: 'refund', arguments: '{}' } }
  const h = await setUp(t, [{ body: { choices: [{ message, finish_reason: 'function_call' }] } }])
  t.match(await h.run(() => h.post()), { reason: /^unnamed tool: refund/ })
})

t.test(
  "an output schema, and what the provider has stored, are reserved with the rest of a request's input",
  async (t) => {
    const schema = { type: 'object', description: 'word '.repeat(2000) }
    for (const [protocol, fields] of [
      ['chat', { response_format: { type: 'json_schema', json_schema: { name: 'a', schema } } }],
      ['responses', { text: { format: { type: 'json_schema', name: 'a', schema } } }],
      ['anthropic', { output_config: { format: { type: 'json_schema', schema } } }],
    ]) {
      const h = await setUp(t, [], { protocol, envelope: { max_input_tokens: 1000 } })
      t.match(await h.run(() => h.post(fields)), { reason: /^input cap/ })
    }
    for (const fields of [
      { previous_response_id: 'r' },
      { input: [{ type: 'item_reference', id: 'm' }, ...said('More')] },
    ]) {
      const h = await setUp(t, [{ text: 'Long.', usage: { input: 100, output: 900 } }], {
        protocol: 'responses',
        envelope: { max_input_tokens: 1000 },
      })
      t.match(await h.run(async () => [await h.post(), await h.post(fields)]), { reason: /^input cap: 100 spent/ })

      const first = await setUp(t, [{ status: 400 }], { protocol: 'responses' })
      await first.run(async () => (await first.post(fields)).status)
      t.same(await first.warnings(), ['input_unknown'])
    }
  },
)

for (const protocol of Object.keys(REQUESTS)) {
  t.test(`${protocol}: a resume streams the very events that the provider did`, async (t) => {
    const text = `é 😀 "quoted"\n${'and so on '.repeat(20)}`
    const h = await setUp(
      t,
      [{ text, reasoning: `Hm. ${text}`, calls: [{ name: 'look_up', input: { query: text } }] }],
      { protocol },
    )
    const flow = () => h.post({ stream: true }).then(drain)
    const { output } = await h.run(flow)
    await h.crashAfter()
    t.equal((await h.resume(flow)).output, output)
  })
}

t.test(
  'the tools and instructions that Responses echoes are not journaled again, and are there on a resume',
  async (t) => {
    const noise = (seed) => createHash('sha512').update(seed).digest('hex').slice(0, 60)
    const tools = Array.from({ length: 50 }, (_, at) => ({
      type: 'function',
      name: `t${at}`,
      description: noise(`${at}`),
      parameters: { type: 'object', properties: {} },
    }))
    const instructions = tools.map(({ description }) => noise(description)).join()
    for (const stream of [false, true]) {
      const h = await setUp(t, [{ text: 'Hello.' }], { protocol: 'responses' })
      const flow = () => h.post({ tools, instructions, stream }).then(drain)
      const { output } = await h.run(flow)
      t.match(output, tools[49].description)
      t.ok(JSON.stringify((await h.step('model')).output).length < 1500)
      await h.crashAfter()
      t.equal((await h.resume(flow)).output, output)
    }
  },
)

t.test("the cap for a request that sets none is within an old model's own limits", async (t) => {
  const h = await setUp(t, [{ text: 'Hello.' }])
  await h.run(() => h.ask('Hi', { model: 'gpt-4-turbo' }))
  t.equal(h.server.requests[0].maxOutputTokens, 4096)
})

t.test('a test sends no request, not even a free one', async (t) => {
  const h = await setUp(t, [], { routes: { '/v1/models': { data: [] } } })
  const { output } = await testFlow(() => h.client.models.list().catch(({ status }) => status))
  t.same([output, h.server.lookUps], [404, []])
})

t.test('a key that a provider echoes in an error is not journaled', async (t) => {
  const h = await setUp(t, [])
  const client = new OpenAI({ baseURL: h.server.url, apiKey: 'sk-the-wrong-one', fetch: meteredFetch })
  const { reason } = await h.run(() => client.chat.completions.create({ model, messages: said('Hi') }))
  t.match(reason, /^401 Incorrect API key/)
  t.notMatch(contentsOf(h.folder), 'sk-the-wrong-one')
})

t.test('a request that has changed goes live with a warning, and the others are still served', async (t) => {
  const h = await setUp(t, ({ messages }) => ({ text: `re: ${messages[0].text}` }))
  const flowOf = (prompts) => async () => {
    const answers = []
    for (const prompt of prompts) answers.push(await h.ask(prompt, { user: String(Math.random()) }))
    return answers
  }
  await h.run(flowOf(['a', 'b', 'c']))
  await assertReplays(flowOf(['a', 'b', 'c']), h.folder)
  await t.rejects(assertReplays(flowOf(['a', 'B', 'c']), h.folder), /is not in the recorded run/)
  await h.crashAfter()
  t.same((await h.resume(flowOf(['a', 'B', 'c']))).output, ['re: a', 're: B', 're: c'])
  t.equal(h.server.requests.length, 4)
  t.same(await h.warnings(), ['request_changed'])
})

t.test('parallel requests are matched by content, in any order, and wait for room together', async (t) => {
  const h = await setUp(t, ({ messages }) => ({ text: messages[0].text }), { envelope: { max_output_tokens: 400 } })
  const prompts = Array.from({ length: 12 }, (_, at) => `prompt ${at}`)
  const flowOf = (order) => () => Promise.all(order.map((prompt) => h.ask(prompt)))
  t.same((await h.run(flowOf(prompts))).output, prompts)
  await h.crashAfter()
  t.same((await h.resume(flowOf(prompts.toReversed()))).output, prompts.toReversed())
  t.equal(h.server.requests.length, 12)
})

t.test('embeddings are a model step, priced and replayed', async (t) => {
  const h = await setUp(t, [], { envelope: { max_usd: 1 } })
  const flow = async () => {
    const { data } = await h.client.embeddings.create({ model: 'text-embedding-3-small', input: ['abcd', 'abcdefgh'] })
    return data.map(({ embedding }) => embedding)
  }
  const result = await h.run(flow)
  t.has(result, {
    output: [
      [4, 1],
      [8, 1],
    ],
    spend: { rounds: 1, input_tokens: 3, output_tokens: 0, usd: 6e-8 },
  })
  await h.crashAfter()
  t.same((await h.resume(flow)).output, result.output)
  t.equal(h.server.requests.length, 1)
})

t.test('what cannot be metered is refused by name, and is not sent', async (t) => {
  for (const [protocol, fields, named, path] of [
    ['chat', {}, 'POST /v1/images/generations', '/images/generations'],
    ['chat', {}, 'POST /v1/batches', '/batches'],
    ['chat', { n: 3 }, '"n"'],
    ['chat', { model: 'gpt-4o-search-preview' }, 'searches'],
    ['chat', { n_predict: 9999 }, '"n_predict"'],
    ['chat', { web_search_options: {} }, '"web_search_options"'],
    ['responses', { background: true }, '"background"'],
    ['responses', { tools: [{ type: 'code_interpreter' }] }, '"code_interpreter"'],
    ['anthropic', { tools: [{ type: 'web_fetch_20250910', name: 'web_fetch' }] }, '"web_fetch_20250910"'],
    ['anthropic', { mcp_servers: [{}] }, '"mcp_servers"'],
  ]) {
    const h = await setUp(t, [], { protocol })
    const { output } = await h.run(async () => {
      const response = await h.post(fields, path)
      return [response.status, (await response.json()).error]
    })
    t.match(output, [403, { code: 'unmeterable', message: named }])
    t.same([h.server.requests, await h.warnings()], [[], ['request_refused']])
  }
})

t.test('a free request passes, and is no step', async (t) => {
  const h = await setUp(t, [], { routes: { '/v1/models': { data: [{ id: 'one' }] } } })
  t.has(await h.run(async () => (await h.client.models.list()).data), { output: [{ id: 'one' }], spend: { rounds: 0 } })
  t.same(await h.warnings(), [])
})

t.test('max_usd refuses a model with no price, before anything is sent', async (t) => {
  const h = await setUp(t, [], { envelope: { max_usd: 1 } })
  await t.rejects(
    h.run(() => h.ask('Hi', { model: 'unheard-of' })),
    { code: 'unknown_price', message: /local:unheard-of/ },
  )
  t.same(h.server.requests, [])
})

t.test("a step's limits reach the flow through the SDK's own error", async (t) => {
  const h = await setUp(t, () => ({ text: 'More.' }))
  const chat = async () => {
    for (;;) await h.ask('Hi')
  }
  const { output } = await h.run(() => step('chat', chat, { limits: { max_rounds: 2 } }).catch(({ code }) => code))
  t.same([output, h.server.requests.length], ['limit', 2])
})

t.test("a provider's web search must be allowed, and counts as tool calls and dollars", async (t) => {
  const tools = [{ type: 'web_search_20250305', name: 'web_search' }]
  const turn = { text: 'Found.', searches: 9, usage: { input: 1000, output: 0 } }
  const refused = await setUp(t, [turn], { protocol: 'anthropic' })
  t.match(await refused.run(() => refused.post({ tools })), { reason: /^unnamed tool: web_search/ })
  t.same(refused.server.requests, [])

  const h = await setUp(t, [turn], {
    protocol: 'anthropic',
    envelope: { allowed_tools: ['web_search'], max_tool_calls: 2 },
  })
  t.has(await h.run(() => h.post({ tools }).then(drain)), { spend: { tool_calls: 2, usd: 0.023 } })
  t.equal(h.server.tally.toolCalls, 2)
})

t.test('calls to free-form and built-in tools meet the lists too', async (t) => {
  for (const [item, name] of [
    [{ type: 'custom_tool_call', call_id: 'c', name: 'run_sql', input: 'drop table' }, 'run_sql'],
    [{ type: 'shell_call', call_id: 'c', action: { commands: ['ls'] } }, 'shell'],
  ]) {
    const body = { status: 'completed', output: [item], usage: { input_tokens: 5, output_tokens: 5 } }
    const h = await setUp(t, [{ body }], { protocol: 'responses' })
    t.match(await h.run(() => h.post()), { reason: new RegExp(`^unnamed tool: ${name},`) })
  }
})

t.test(
  'a caller that gives up ends the request, which spends its reservation and is sent again on a resume',
  async (t) => {
    const h = await setUp(t, (_request, index) => ({ text: 'Partly', hang: index === 0 }))
    const flow = async () => {
      const stream = await h.client.chat.completions.create({
        model,
        messages: said('Hi'),
        stream: true,
        max_completion_tokens: 50,
      })
      for await (const { choices } of stream) if (choices[0].delta.content) break
      return h.ask('Next')
    }
    t.has(await h.run(flow), { output: 'Partly', spend: { unconfirmed: { output_tokens: 50 } } })
    t.equal((await h.step('model')).error.code, 'abandoned')
    await h.crashAfter()
    t.has(await h.resume(flow), { output: 'Partly' })
  },
)

t.test('a stream of many deltas is replayed whole, and takes less than twice its text in the journal', async (t) => {
  const words = Array.from(
    { length: 2000 },
    (_, at) => ` ${createHash('md5').update(String(at)).digest('hex').slice(0, 5)}`,
  )
  const delta = (text) => ({ type: 'content_block_delta', index: 0, delta: { type: 'text_delta', text } })
  const body = sse([
    { type: 'message_start', message: { role: 'assistant', content: [], usage: { input_tokens: 5 } } },
    { type: 'content_block_start', index: 0, content_block: { type: 'text', text: '' } },
    ...words.map(delta),
    { type: 'content_block_stop', index: 0 },
    { type: 'message_delta', delta: { stop_reason: 'end_turn' }, usage: { output_tokens: 2000 } },
    { type: 'message_stop' },
  ])
  const h = await setUp(t, [{ body }], { protocol: 'anthropic' })
  const client = new Anthropic({ ...h.server.options, baseURL: h.server.url.replace('/v1', ''), fetch: meteredFetch })
  const flow = async () => (await client.messages.stream(REQUESTS.anthropic[1]).finalText()) === words.join('')
  t.has(await h.run(flow), { output: true })
  t.ok(JSON.stringify(await h.step('model')).length < 1.2 * words.join('').length)
  await h.crashAfter()
  t.has(await h.resume(flow), { output: true })
})

t.test('a record holds only the messages that are new, and show prints the conversation', async (t) => {
  const h = await setUp(t, (request) =>
    roundOf(request) < 3 ? { text: `remark ${roundOf(request)}`, calls: [call()] } : { text: 'Done.' },
  )
  const converse = async () => {
    const messages = [{ role: 'system', content: 'the system prompt' }, ...said('the task')]
    for (;;) {
      const { message } = (await h.client.chat.completions.create({ model, messages })).choices[0]
      if (!message.tool_calls.length) return
      messages.push(message, {
        role: 'tool',
        tool_call_id: message.tool_calls[0].id,
        content: `page ${messages.length}`,
      })
    }
  }
  await h.run(() => step('chat', converse))
  const journal = fs.readFileSync(h.journal, 'utf8')
  for (const text of ['the system prompt', 'the task', 'remark 0', 'page 2'])
    t.equal(journal.split(text).length, 2, text)
  t.has((await h.step('chat/model#3')).input.request, {
    system: { same_as: 'chat/model' },
    messages: [{ step: 'chat/model#2', from: 0, to: 4 }, { role: 'tool' }],
  })
  const { stdout } = await cli(['show', h.folder, 'chat'])
  t.match(stdout, /the system prompt[^]*the task[^]*remark 0[^]*look_up[^]*page 2[^]*remark 1[^]*Done\./)
})

t.test('a breach lets go of the SDK, but only when a step that catches that can no longer succeed', async (t) => {
  const h = await setUp(t, [], { envelope: { max_rounds: 0 } })
  let caught
  const flow = () => step('careful', () => h.ask('Hi').catch(({ code }) => (caught = code)))
  t.has(await h.run(flow), { status: 'aborted' })
  t.equal(await until(() => caught), 'run_ended')
  t.notOk(await h.step('careful'))
})

t.test('a breach also breaks a stream that has begun, so that no timeout of the SDK outlives the run', async (t) => {
  const h = await setUp(t, [{ text: 'Let me see.', calls: [call('made_up')] }])
  let caught
  const flow = async () => drain(await h.post({ stream: true })).catch(({ code }) => (caught = code))
  t.has(await h.run(flow), { status: 'aborted' })
  t.equal(await until(() => caught), 'run_ended')
})

t.test('the requests of a run share a connection, which closes with the run', async (t) => {
  const sockets = new Set()
  const reply = JSON.stringify({ choices: [{ message: { content: 'Hello.' }, finish_reason: 'stop' }] })
  const server = createServer({ keepAliveTimeout: 0 }, (request, response) => {
    sockets.add(request.socket)
    request.resume().on('end', () => response.end(reply))
  })
  const client = new OpenAI({ baseURL: await listen(t, server), apiKey: 'none', fetch: meteredFetch })
  await harness(t).run(async () => {
    for (const prompt of ['a', 'b', 'c']) await client.chat.completions.create({ model, messages: said(prompt) })
  })
  t.equal(sockets.size, 1)
  t.ok(await until(() => [...sockets][0].destroyed))
})

t.test('outside a run it refuses, and does not pass the request on', async (t) => {
  const h = await setUp(t, [])
  await t.rejects(h.post(), { code: 'outside_run' })
})
