// An agent learns the size of the context window from the model's server.
import { agent } from 'stepbook'
import t from 'tap'
import { echo, echoTool, served } from '../support/agents.js'

t.jobs = 4
const WINDOW = 4000
const TRAINED = { 'general.architecture': 'qwen3', 'qwen3.context_length': 40_960 }
const isSummary = ({ system }) => /summary/.test(system ?? '')

/** An agent whose tool results fill `WINDOW`, and nothing larger, on a server that never reports an overflow. */
async function fill(t, options, words = 700) {
  let rounds = 0
  const reply = (request) =>
    isSummary(request) ? { text: 'SO FAR' } : ++rounds <= 5 ? echo(`${rounds}`) : { text: 'done' }
  const h = await served(t, reply, { protocol: 'chat', ...options })
  const tools = [echoTool({ run: ({ text }) => `${text} ${'word '.repeat(words)}` })]
  t.equal((await h.run(() => agent('a', { prompt: 'go', tools }))).output, 'done')
  const { requests, lookUps } = h.server
  return { requests, lookUps: lookUps.length, hasCompacted: requests.some(isSummary) }
}

for (const [server, data] of Object.entries({
  'llama.cpp': [{ id: 'some.gguf', meta: { n_ctx: WINDOW, n_ctx_train: 131_072 } }],
  vLLM: [
    { id: 'other', max_model_len: 1e6 },
    { id: 'test', max_model_len: WINDOW },
  ],
})) {
  t.test(`${server} is asked once for its window`, async (t) => {
    t.hasStrict(await fill(t, { routes: { '/v1/models': { data } } }), { hasCompacted: true, lookUps: 1 })
  })
}

for (const [protocol, name] of [
  ['anthropic', 'anthropic:mine'],
  ['responses', 'openai:mine'],
]) {
  t.test(`a ${protocol} server is asked once for its window`, async (t) => {
    const routes = { '/v1/models': { data: [{ id: 'mine', meta: { n_ctx: WINDOW } }] } }
    t.ok((await fill(t, { protocol, routes, config: { name } })).hasCompacted)
  })
}

t.test("Ollama's window is the model's num_ctx, if it has one", async (t) => {
  const routes = { '/api/show': { parameters: `stop "x"\nnum_ctx   ${WINDOW}`, model_info: TRAINED } }
  t.ok((await fill(t, { vendor: 'ollama', routes })).hasCompacted)
})

t.test("without num_ctx, Ollama's window is that of the loaded model, not its training length", async (t) => {
  const models = []
  const routes = {
    '/api/show': { model_info: TRAINED },
    '/api/ps': { models },
    '/api/generate': () => ({ done: models.push({ name: 'qwen3:8b', context_length: WINDOW }) }),
  }
  t.ok((await fill(t, { vendor: 'ollama', routes })).hasCompacted)
})

t.test('a server that does not report its window is not asked again, unless it was only busy', async (t) => {
  t.hasStrict(await fill(t, {}), { hasCompacted: false, lookUps: 1 })
  const answers = [{ status: 503 }, { data: [{ id: 'test', max_model_len: WINDOW }] }]
  t.ok((await fill(t, { routes: { '/v1/models': () => answers.shift() } })).hasCompacted)
})

t.test('a window that the user sets is not looked up', async (t) => {
  t.hasStrict(await fill(t, { config: { contextTokens: WINDOW } }), { hasCompacted: true, lookUps: 0 })
})

t.test('the request for a summary fits the window, however long a result was', async (t) => {
  const { requests } = await fill(t, { config: { contextTokens: 2000 } }, 4000)
  const longest = Math.max(...requests.filter(isSummary).map(({ messages }) => messages[0].text.split(' ').length))
  t.ok(longest > 100 && longest < 2000, `${longest} words`)
})

t.test('an answer that a full window cut off does not advise a larger output cap', async (t) => {
  const h = await served(t, [{ text: 'Half', stop: 'length' }])
  t.match(await h.run(() => agent('a', { prompt: 'go' })), {
    error: { code: 'truncated', message: /context window is full/ },
  })
})
