// Spend that the envelope cannot see is at least named in the journal.
import { once } from 'node:events'
import http from 'node:http'
import t from 'tap'
import { Agent, buildConnector, request } from 'undici'
import { agent, meteredFetch, step } from 'stepbook'
import { served } from '../support/agents.js'
import { listen } from '../support/model-server.js'
import { harness } from '../support/run.js'

const post = { method: 'POST', body: '{}' }

t.test(
  "a request to the run's base URL that bypasses the envelope is a warning, by fetch or by node:http",
  async (t) => {
    const clients = [
      (url) => fetch(url, post).then(({ status }) => status),
      async (url) => (await once(http.request(url, post).end(), 'response'))[0].resume().statusCode,
    ]
    for (const send of clients) {
      const origin = await listen(
        t,
        http.createServer((_request, response) => response.end()),
      )
      const h = harness(t)
      const flow = () =>
        step('raw', async () => [await send(`${origin}/v1/chat/completions`), await send(`${origin}/v1/responses`)])
      await h.run(flow, { model: { name: 'openai:gpt-4o-mini', baseUrl: `${origin}/v1`, apiKey: 'key' } })
      t.match(await h.records('warn'), [{ code: 'unmetered_call', id: 'raw', message: '/v1/chat/completions' }])
      t.equal((await h.warnings()).length, 1)
    }
  },
)

t.test("so is one to a provider's own host", async (t) => {
  const origin = await listen(
    t,
    http.createServer((_request, response) => response.end()),
  )
  for (const host of ['api.anthropic.com', 'mine.openai.azure.com']) {
    const h = harness(t)
    // The connection goes to the test's own server, whatever the name.
    const connect = buildConnector({})
    const { hostname, port } = new URL(origin)
    const dispatcher = new Agent({ connect: (options, done) => connect({ ...options, hostname, port }, done) })
    await h.run(async () => (await request(`http://${host}/v1/messages`, { ...post, dispatcher })).body.text())
    await dispatcher.destroy()
    t.same(await h.warnings(), ['unmetered_call'])
  }
})

t.test('metered calls, steps that reserve, other hosts and requests from outside the run give none', async (t) => {
  const h = await served(t, () => ({ text: 'Hello.' }), {
    protocol: 'chat',
    envelope: { prices: { test: { input: 0, output: 0 } } },
  })
  const other = await listen(
    t,
    http.createServer((_request, response) => response.end()),
  )
  const url = `${h.server.url}/chat/completions`
  const body = JSON.stringify({ model: 'test', max_tokens: 9, messages: [{ role: 'user', content: 'Hi' }] })
  const valid = { ...post, body, headers: { 'content-type': 'application/json' } }
  const running = h.run(async () => {
    await agent('a', { prompt: 'Hi' })
    await meteredFetch(url, valid)
    await fetch(other, post)
    await step('own', async () => (await fetch(url, valid)).status, { reserve: { usd: 0.01 } })
  })
  await fetch(url, valid)
  t.has(await running, { spend: { rounds: 2 } })
  t.same(await h.warnings(), [])
})

t.test("a run inside a step is named in its parent's journal", async (t) => {
  const [outer, inner] = [harness(t), harness(t)]
  await outer.run(() => step('nested', async () => (await inner.run(() => 1, { id: 'inner' })).output))
  t.match(await outer.records('warn'), [{ code: 'nested_run', id: 'nested', message: 'Run inner' }])
})
