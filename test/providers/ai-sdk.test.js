// The AI SDK's real providers and tools, as our `model` and `tools`.
import { createAnthropic } from '@ai-sdk/anthropic'
import { createAzure } from '@ai-sdk/azure'
import { createOpenAI } from '@ai-sdk/openai'
import { dynamicTool, jsonSchema, tool, zodSchema } from 'ai'
import { createAnthropic as createAnthropicV7 } from 'ai-sdk-7-anthropic'
import t from 'tap'
import { agent, generate, meteredFetch, z } from 'stepbook'
import { echo, echoTool, QUICK_RETRIES, served } from '../support/agents.js'
import { contentsOf, sdkServer } from '../support/gateway.js'
import { pdfOf, PNG } from '../support/model-server/client.js'
import { harness } from '../support/run.js'

const envelope = { allowed_tools: ['test.echo'], max_usd: 1 }
const MODELS = {
  'anthropic:claude-sonnet-4-6': ['anthropic', (options) => createAnthropic(options)('claude-sonnet-4-6')],
  'anthropic:claude-haiku-4-5': ['anthropic', (options) => createAnthropicV7(options)('claude-haiku-4-5')],
  'openai:gpt-4o-mini': ['responses', (options) => createOpenAI(options)('gpt-4o-mini')],
  'azure:gpt-4o-mini': [
    'chat',
    ({ baseURL, apiKey }) =>
      createAzure({
        baseURL: baseURL.replace('/v1', ''),
        apiKey,
        headers: { authorization: `Bearer ${apiKey}` },
        fetch: (url, init) => fetch(`${baseURL}/chat/completions`, init),
      }).chat('gpt-4o-mini'),
  ],
}

for (const [name, [protocol, modelOf]] of Object.entries(MODELS)) {
  t.test(`${name}: an agent streams, calls tools, retries, and is charged the server's own usage`, async (t) => {
    const first = { ...echo('a'), text: 'Let me see.', reasoning: protocol === 'anthropic' ? 'Hm.' : undefined }
    const server = await sdkServer(t, protocol, [first, { status: 429 }, { text: '{"n":3}' }])
    const h = harness(t, { envelope })
    const content = [
      { type: 'image', mediaType: 'image/png', data: PNG },
      { type: 'file', mediaType: 'application/pdf', data: pdfOf(1) },
    ]
    const options = {
      system: 'Be brief.',
      prompt: [{ role: 'user', content }],
      tools: [echoTool()],
      output: z.object({ n: z.number() }),
    }
    const deltas = []
    const flow = () => agent('a', { ...options, providerFields: { openai: { store: false } }, retries: QUICK_RETRIES })
    const { output, spend } = await h.run(flow, {
      model: modelOf(server.options),
      onDelta: (delta) => deltas.push(delta),
    })
    const { tally, rejections, requests } = server
    t.same([output, rejections, await h.warnings()], [{ n: 3 }, [], []])
    t.has(spend, { rounds: 2, tool_calls: 1, input_tokens: tally.inputTokens, output_tokens: tally.outputTokens })
    t.ok(spend.usd > 0)
    t.same(
      deltas.filter(({ type }) => type === 'text').map(({ text }) => text),
      ['Let me', ' see.', '{"n"', ':3}'],
    )
    t.has(requests[0], { maxOutputTokens: 8192, messages: [{ files: 1 }] })
    t.has(await h.step('a/model'), { model: name })
  })

  t.test(
    `${name}: a reply that breaks off or is cut by the cap is no answer, and a bad key is not retried`,
    async (t) => {
      for (const [turn, code, change] of [
        [{ text: 'Half', cut: true }, 'stream_cut'],
        [{ text: 'word'.repeat(99) }, 'truncated'],
        [{}, 'bad_key', { apiKey: 'wrong' }],
      ]) {
        const server = await sdkServer(t, protocol, [turn])
        const model = modelOf({ ...server.options, ...change })
        const { error, spend } = await harness(t).run(() =>
          generate('g', { prompt: 'Hi', model, maxOutputTokens: 50, retries: 0 }),
        )
        t.same([error.code, spend.output_tokens], [code, change ? 0 : 50])
      }
    },
  )
}

t.test(
  'a model that was given meteredFetch is counted once, and a key that is rejected is not journaled',
  async (t) => {
    const server = await sdkServer(t, 'anthropic', [{ text: 'Hello.' }])
    const ask = (apiKey) =>
      generate('g', {
        prompt: 'Hi',
        model: createAnthropic({ ...server.options, apiKey, fetch: meteredFetch })('claude-haiku-4-5'),
      })
    const h = harness(t)
    const result = await h.run(async () => [await ask(server.options.apiKey), await ask('the-wrong-key')])
    t.has(result, { error: { code: 'bad_key' }, spend: { rounds: 1 } })
    t.notMatch(contentsOf(h.folder), 'the-wrong-key')
  },
)

t.test('a model of an older AI SDK is refused by name', async (t) => {
  const model = { specificationVersion: 'v2', provider: 'amazon-bedrock', modelId: 'x', doStream() {} }
  await t.rejects(
    harness(t).run(() => generate('g', { prompt: 'Hi', model })),
    { code: 'bad_model', message: /^bedrock:x/ },
  )
})

t.test("the SDK's tools run as steps, with their schemas, approvals and outputs", async (t) => {
  const object = { type: 'object', properties: { n: { type: 'number' } }, required: ['n'] }
  const isEven = (value) => (value.n % 2 === 0 ? { success: true, value } : { success: false, error: new Error('odd') })
  const tools = {
    double: tool({
      description: 'Doubles.',
      inputSchema: z.object({ n: z.number() }),
      needsApproval: ({ n }) => n > 1,
      execute: ({ n }) => n * 2,
    }),
    halve: dynamicTool({ inputSchema: jsonSchema(object, { validate: isEven }), execute: async ({ n }) => n / 2 }),
    count: tool({
      inputSchema: zodSchema(z.object({ to: z.number().default(2) })),
      async *execute({ to }) {
        for (let n = 1; n <= to; n++) yield n
      },
      toModelOutput: ({ output }) => ({
        type: 'content',
        value: [
          { type: 'text', text: `got to ${output}` },
          { type: 'image-data', mediaType: 'image/png', data: PNG },
        ],
      }),
    }),
    ours: echoTool(),
  }
  const calls = [
    { name: 'double', input: { n: 2 } },
    { name: 'halve', input: { n: 3 } },
    { name: 'count' },
    ...echo('a').calls,
  ]
  const h = await served(t, [{ calls }, { text: 'Done.' }], {
    envelope: { allowed_tools: ['double', 'halve', 'count', 'test.echo'] },
  })
  const flow = () => agent('a', { prompt: 'Go.', tools })
  t.has(await h.run(flow), { waiting: [{ tool: 'double', input: { n: 2 } }] })
  t.has(await h.resume(flow, { answers: { approve: true } }), { output: 'Done.' })
  t.match(h.server.requests[1].messages.slice(-4), [
    { text: '4' },
    { text: /invalid: odd/ },
    { text: 'got to 2', images: [PNG] },
    { text: 'a' },
  ])

  const bare = { ask: tool({ inputSchema: z.object({}) }) }
  t.match(await harness(t).run(() => agent('a', { prompt: 'Go.', tools: bare })), {
    reason: 'tool ask has no execute function',
  })
})
