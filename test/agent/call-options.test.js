// PDFs, temperature, toolChoice, web search, headers and key functions.
import { deflateSync } from 'node:zlib'
import t from 'tap'
import { agent, generate } from 'stepbook'
import { configOf, echo, echoTool, PROTOCOLS, QUICK_RETRIES, served } from '../support/agents.js'
import { contentsOf } from '../support/gateway.js'
import { modelServer } from '../support/model-server.js'
import { pdfOf } from '../support/model-server/client.js'
import { harness } from '../support/run.js'

const fileOf = (data) => ({ type: 'file', mediaType: 'application/pdf', data })
const SEARCHING = { allowed_tools: ['test.echo', 'web_search'] }

for (const protocol of PROTOCOLS) {
  t.test(`${protocol}: a PDF is sent from a prompt and from a tool`, async (t) => {
    const h = await served(t, [echo('a'), { text: 'Read.' }], { protocol })
    const prompt = [{ role: 'user', content: [{ type: 'text', text: 'Read.' }, fileOf(pdfOf(1))] }]
    t.has(await h.run(() => agent('a', { prompt, tools: [echoTool({ run: () => fileOf(pdfOf(2)) })] })), {
      output: 'Read.',
    })
    t.equal(h.server.requests[1].messages.filter(({ files }) => files === 1).length, 2)
  })

  t.test(`${protocol}: an agent forces a tool only in its first round, and warns if it is ignored`, async (t) => {
    const h = await served(t, [echo('a'), { text: 'Done.' }, { text: 'No.' }], {
      protocol,
      envelope: { prices: { test: { input: 0, output: 0 } } },
    })
    const options = { prompt: 'Go.', tools: [echoTool()] }
    await h.run(async () => [
      await agent('a', { ...options, toolChoice: { tool: 'test.echo' } }),
      await generate('g', { ...options, toolChoice: 'required' }),
    ])
    const choices = h.server.requests.map(({ body }) => JSON.stringify(body.tool_choice))
    t.match(choices, [/"name":"test_echo"/, undefined, /any|required/])
    t.same(await h.warnings(), ['tool_choice_ignored'])
  })
}

t.test('a PDF is reserved by its pages, compressed or not', async (t) => {
  const packed = Buffer.concat([
    Buffer.from('%PDF-1.5\n<</Type/ObjStm/Filter/FlateDecode>>stream\n'),
    deflateSync(pdfOf(30)),
    Buffer.from('endstream'),
  ])
  for (const data of [pdfOf(30), packed]) {
    const h = await served(t, [], { envelope: { max_input_tokens: 100_000 } })
    t.match(await h.run(() => generate('g', { prompt: [{ role: 'user', content: [fileOf(data)] }] })), {
      reason: /^input cap: 0 spent and 120\d\d\d more/,
    })
  }
})

t.test(
  'a temperature or a forced tool is sent where the model takes it, and otherwise left out with a warning',
  async (t) => {
    for (const [protocol, name, options, isSent] of [
      ['anthropic', 'anthropic:claude-sonnet-4-6', { temperature: 0 }, true],
      ['anthropic', 'anthropic:claude-sonnet-4-6', { temperature: 0, effort: 'low' }, false],
      ['anthropic', 'anthropic:claude-opus-4-8', { temperature: 0 }, false],
      ['anthropic', 'anthropic:claude-opus-5-5', { toolChoice: 'required' }, false],
      ['responses', 'openai:gpt-4o-mini', { temperature: 0 }, true],
      ['responses', 'openai:gpt-5.4-mini', { temperature: 0 }, false],
      ['chat', 'openrouter:anthropic/claude-sonnet-4.6', { temperature: 0 }, true],
    ]) {
      const h = await served(t, [echo('a')], { protocol, vendor: name.split(':')[0], config: { name } })
      t.has(await h.run(() => generate('g', { prompt: 'Hi', tools: [echoTool()], ...options })), {
        status: 'completed',
      })
      const { body } = h.server.requests[0]
      t.same(
        ['temperature' in body || 'tool_choice' in body, await h.warnings()],
        [isSent, isSent ? [] : ['option_dropped']],
        name,
      )
    }
  },
)

for (const protocol of ['anthropic', 'responses']) {
  t.test(`${protocol}: web searches count as tool calls and dollars, and stop at the cap`, async (t) => {
    const turn = { searches: 9, reasoning: 'Hm.', usage: { input: 1, output: 0 } }
    const prices = { [protocol === 'anthropic' ? 'claude-sonnet-4-6' : 'gpt-5.4-mini']: { input: 1000, output: 1000 } }
    const h = await served(
      t,
      [
        { ...turn, ...echo('a') },
        { ...turn, ...echo('b') },
        { ...turn, text: 'Done.' },
      ],
      { protocol, envelope: { ...SEARCHING, prices, max_tool_calls: 8 } },
    )
    const { output, spend } = await h.run(() =>
      agent('a', { prompt: 'Go.', tools: [echoTool()], webSearch: { maxUses: 3 } }),
    )
    t.same([output, spend.tool_calls, h.server.tally.toolCalls, spend.usd], ['Done.', 8, 8, 0.063])
    t.same(
      h.server.requests.map(({ maxSearches }) => maxSearches),
      [3, 3, 0],
    )
    t.same(await h.warnings(), ['tool_withheld'])
    t.match(
      JSON.stringify((await h.step('a/model')).output.parts),
      /"type":"search","text":"query 0".*"sources":\["https:\/\/example.com\/"\]/,
    )
  })
}

t.test(
  'web search is withheld unless the envelope names it, and refused where it cannot be bounded or priced',
  async (t) => {
    const flow = () => generate('g', { prompt: 'Go.', webSearch: true })
    const unnamed = await served(t, [{ text: 'None.', searches: 1 }])
    t.has(await unnamed.run(flow), { spend: { tool_calls: 0 } })
    t.same([unnamed.server.requests[0].maxSearches, await unnamed.warnings()], [0, ['tool_withheld']])

    const chat = await served(t, [], { protocol: 'chat', envelope: SEARCHING })
    t.has(await chat.run(flow), { error: { code: 'no_web_search' }, spend: { rounds: 0 } })

    const prices = { 'claude-new': { input: 1, output: 1 } }
    const unpriced = await served(t, [], {
      envelope: { ...SEARCHING, max_usd: 1, prices },
      config: { name: 'anthropic:claude-new' },
    })
    await t.rejects(unpriced.run(flow), { code: 'unknown_price', message: /"web_search"/ })
  },
)

t.test('headers are sent, a key function is called for each request, and neither is journaled', async (t) => {
  const tokens = [
    () => Promise.reject(new Error('no token yet')),
    () => 'test-key-for-openai',
    () => 'an-expired-token',
  ]
  const config = { apiKey: () => tokens.shift()(), headers: { 'X-Team-Secret': 'the-teams-secret' } }
  const server = await modelServer(t, { protocol: 'responses', reply: [{ text: 'One.' }] })
  const [h, model] = [harness(t), configOf(server, config)]
  const { error } = await h.run(async () => {
    for (const prompt of ['one', 'two']) await generate('g', { prompt, model, retries: QUICK_RETRIES })
  })
  t.equal(error.code, 'bad_key')
  t.has(
    server.requests.map(({ headers }) => headers),
    [{ 'x-team-secret': 'the-teams-secret' }, { authorization: 'Bearer an-expired-token' }],
  )
  t.notMatch(contentsOf(h.folder), /the-teams-secret|an-expired-token|test-key-for/)
})
