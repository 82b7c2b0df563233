import { execFile } from 'node:child_process'
import { promisify } from 'node:util'
import t from 'tap'
import { connect } from '#lib/providers/connect.js'
import { KEY_VARIABLES } from '#lib/providers/vendors.js'
import { modelServer } from '../support/model-server.js'
import { asker, setUp } from '../support/model-server/client.js'

const hello = () => ({ text: 'Hi' })

t.test('a model that could never answer is refused, with what to do next', async (t) => {
  const baseUrl = 'http://127.0.0.1:1/v1'
  const cases = [
    [{ name: 'antropic:claude' }, 'unknown_provider', /anthropic, openai, .*local; or scripted:FILE/],
    [{ name: 'gpt-5.4' }, 'unknown_provider', /PROVIDER:ID/],
    [{ name: 'constructor:x' }, 'unknown_provider', /PROVIDER:ID/],
    [{ name: 'ollama:' }, 'bad_model', /ollama:ID/],
    [{ name: 'anthropic:claude' }, 'missing_key', /Set ANTHROPIC_API_KEY/],
    [{ name: 'gemini:g', apiKey: ' ' }, 'missing_key', /Set GEMINI_API_KEY/],
    [{ name: 'openai:gpt', apiKey: 'one\ntwo' }, 'bad_key', /Copy it again/],
    [{ name: 'local:test' }, 'missing_base_url', /--base-url/],
    [{ name: 'local:test', baseUrl: 'localhost:8000' }, 'bad_base_url', /http:\/\/HOST/],
    [{ name: 'local:test', baseUrl: 'not a url' }, 'bad_base_url', /http:\/\/HOST/],
    [{ name: 'ollama:test', baseURL: baseUrl }, 'bad_model', /unknown key "baseURL". Did you mean "baseUrl"/],
    [{ name: 'local:test', baseUrl, idleSeconds: 0 }, 'bad_model', /idleSeconds/],
  ]
  for (const [config, code, message] of cases) t.throws(() => connect(config, {}), { name: 'Refusal', code, message })
})

t.test('a base URL with a secret in it is refused without being repeated', async (t) => {
  const message = /^(?!.*hunter2).*journal/
  for (const baseUrl of ['http://me:hunter2@127.0.0.1/v1', 'http://127.0.0.1/v1?key=hunter2']) {
    t.throws(() => connect({ name: 'local:test', baseUrl }, {}), { code: 'bad_base_url', message })
    t.throws(() => connect({ name: 'openai:gpt' }, { OPENAI_BASE_URL: baseUrl }), { message: /^OPENAI_BASE_URL/ })
  }
})

t.test('a model id may hold colons and slashes', async (t) => {
  const { server, ask } = await setUp(t, { protocol: 'chat', reply: hello, config: { name: 'local:org/model:q4:k' } })
  await ask()
  t.equal(server.requests[0].body.model, 'org/model:q4:k')
})

t.test('a base URL works with or without /v1 and trailing slashes', async (t) => {
  for (const protocol of ['anthropic', 'chat']) {
    const server = await modelServer(t, { protocol, reply: hello })
    for (const path of ['', '/', '/v1', '/v1//']) {
      await asker(connect({ name: server.model, baseUrl: new URL(server.url).origin + path }, server.env))()
    }
    t.equal(server.tally.rounds, 4)
  }
})

t.test('a base URL variable applies only to its own vendor, and the configuration overrides it', async (t) => {
  const claude = await modelServer(t, { protocol: 'anthropic', reply: hello })
  const gpt = await modelServer(t, { protocol: 'responses', reply: hello })
  const env = { ...claude.env, ...gpt.env, ANTHROPIC_BASE_URL: claude.url, OPENAI_BASE_URL: gpt.url }
  // Neither call is made unless its variable is shown to be read, so that none can go to a vendor's own address.
  for (const [server, variable] of [
    [claude, 'ANTHROPIC_BASE_URL'],
    [gpt, 'OPENAI_BASE_URL'],
  ]) {
    const spoilt = { ...env, [variable]: 'nonsense' }
    if (t.throws(() => connect({ name: server.model }, spoilt), { code: 'bad_base_url' })) {
      await asker(connect({ name: server.model }, env))()
    }
    await asker(connect({ name: server.model, baseUrl: server.url }, spoilt))()
    t.equal(server.tally.rounds, 2)
  }
  t.throws(() => connect({ name: 'local:test' }, env), { code: 'missing_base_url' })
})

t.test("a vendor's key never goes to a local server, but its own does", async (t) => {
  const hosted = ['ANTHROPIC', 'OPENAI', 'OPENROUTER', 'NVIDIA', 'GEMINI'].map((name) => `${name}_API_KEY`)
  t.hasStrict(KEY_VARIABLES, hosted)
  const env = Object.fromEntries(hosted.map((variable) => [variable, 'secret']))
  for (const vendor of ['local', 'ollama']) {
    const { server, ask } = await setUp(t, { protocol: 'chat', vendor, reply: hello, env })
    await ask()
    t.notMatch(JSON.stringify(server.requests), /secret|authorization/)
  }
  const { server, ask } = await setUp(t, { protocol: 'chat', reply: hello, env: { ...env, VLLM_API_KEY: 'mine\n' } })
  await ask()
  t.equal(server.requests[0].headers.authorization, 'Bearer mine')
})

t.test('a model exposes its limits, but not its key', async (t) => {
  const model = connect({ name: 'openai:gpt-5.4-mini', apiKey: 'secret', contextTokens: 1000 }, {})
  t.strictSame(JSON.parse(JSON.stringify(model)), {
    name: 'openai:gpt-5.4-mini',
    contextTokens: 1000,
    minOutputTokens: 16,
  })
})

t.test('connecting, estimating and pricing a local model load no package', async (t) => {
  const hook = `export function resolve(name, context, next) {
    if (!/^(#lib|node:|\\.)/.test(name) || name.includes('/inlined/')) throw new Error('loaded ' + name)
    return next(name, context)
  }`
  const script = `
    import { register } from 'node:module'
    register(${JSON.stringify(`data:text/javascript,${encodeURIComponent(hook)}`)})
    const { connect } = await import('#lib/providers/connect.js')
    const { pricingFor } = await import('#lib/providers/pricing/prices.js')
    await import('#lib/providers/pricing/estimate.js')
    connect({ name: 'anthropic:claude', apiKey: 'key' }, {})
    for (const name of ['local:a', 'ollama:a', 'scripted:a', 'mine:a']) await pricingFor(name)
    await pricingFor('openai:a').catch((error) => console.log(error.message))`
  const { stdout } = await promisify(execFile)(process.execPath, ['--input-type=module', '-e', script], { env: {} })
  t.equal(stdout, 'loaded @pydantic/genai-prices\n')
})
