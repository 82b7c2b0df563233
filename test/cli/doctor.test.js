import t from 'tap'
import { cli } from '../support/cli.js'
import { modelServer } from '../support/model-server.js'
import { scratch } from '../support/run.js'

t.jobs = 4
const CALL = { calls: [{ name: 'locker_code', input: { locker: 'north' } }] }

/** A model that passes every check. */
function able({ tools, system, messages }) {
  if (tools.length === 0) return { text: system ? '{"city": "Oslo", "rank": 3}' : 'Hello' }
  return messages.length === 1 ? { reasoning: 'I need the tool.', ...CALL } : { text: `It is ${messages[2].text}.` }
}

async function doctor(t, reply, { protocol = 'chat', flags = ['--json'] } = {}) {
  const server = await modelServer(t, { protocol, reply })
  const args = ['doctor', '--model', server.model, '--base-url', server.url, ...flags]
  const result = await cli(args, { cwd: scratch(t), env: server.env })
  t.strictSame(server.rejections, [])
  return Object.assign(result, { server })
}

for (const protocol of ['anthropic', 'responses', 'chat']) {
  t.test(`${protocol}: a model that works passes each check`, async (t) => {
    const { code, json, server } = await doctor(t, able, { protocol })
    t.equal(code, 0)
    t.strictSame(Object.keys(json.checks), ['text', 'tool_call', 'second_round', 'typed_output', 'usage'])
    t.match(json, { ok: true, checks: { second_round: { detail: /accepted its earlier reasoning/ } } })
    t.equal(json.spend.input_tokens, server.tally.inputTokens)
  })
}

t.test('each failure is attributed to its own check', async (t) => {
  const failures = {
    tool_call: (request) => (request.tools.length > 0 ? { text: 'I cannot.' } : able(request)),
    second_round: (request) => (request.messages.length > 2 ? { status: 400 } : able(request)),
    typed_output: (request) => (request.system ? { text: 'Oslo' } : able(request)),
    usage: (request) => ({ ...able(request), usage: { input: 900 } }),
  }
  for (const [check, reply] of Object.entries(failures)) {
    const { code, json } = await doctor(t, reply)
    t.equal(code, 1)
    t.strictSame(
      Object.keys(json.checks).filter((name) => !json.checks[name].ok),
      [check],
    )
  }
})

t.test('a model that refuses an effort is tried without one', async (t) => {
  const { code, stdout } = await doctor(
    t,
    (request) => (request.body.reasoning_effort ? { status: 400 } : { ...able(request), reasoning: '' }),
    { flags: [] },
  )
  t.equal(code, 0)
  t.match(stdout, /✓ second round +it used the tool's result, and does not accept the effort option/)
})

t.test('a bad key ends the checks at once, and a missing one is refused', async (t) => {
  const { code, stdout, server } = await doctor(t, () => ({ status: 401 }), { flags: [] })
  t.match({ code, stdout, calls: server.requests.length }, { code: 1, stdout: /! text .*HTTP 401/, calls: 1 })
  t.match(await cli(['doctor', '--model', 'groq:any']), { code: 2, stderr: /GROQ_API_KEY/ })
})

t.test('a model that uses its whole output cap costs at most ten cents', async (t) => {
  const wordy = (request) => ({
    ...able(request),
    ...(request.system && { text: 'no' }),
    usage: { input: 2000, output: request.maxOutputTokens },
  })
  const { json } = await doctor(t, wordy, { protocol: 'anthropic' })
  t.match(json, { ok: false, stopped: /cap/ })
  t.ok(json.spend.usd > 0.05 && json.spend.usd <= 0.11, `$${json.spend.usd}`)
})
