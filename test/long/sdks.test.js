// The real SDKs, through meteredFetch.
import path from 'node:path'
import t from 'tap'
import { scriptedModel, testFlow } from 'stepbook/testkit'
import { assertInsideCaps, contentsOf, roundOf, sdkServer } from '../support/gateway.js'
import { project } from '../support/project.js'
import { harness, ROOMY, until } from '../support/run.js'
import { SDK_AGENTS } from '../support/sdk-agents.js'

const FLOW = path.join(import.meta.dirname, '../support/sdk-agents.js')
const search = (round) => ({
  text: `Round ${round}.`,
  calls: [{ name: 'look_up', input: { query: `query ${round}` } }],
})
const CAPS = {
  round: { max_rounds: 5 },
  tool: { max_tool_calls: 3 },
  input: { max_input_tokens: 1500 },
  output: { max_output_tokens: 200 },
  usd: { max_usd: 0.01 },
}

for (const [sdk, [protocol, converse]] of Object.entries(SDK_AGENTS)) {
  t.test(`${sdk}: each cap stops a model that never does`, async (t) => {
    for (const [name, cap] of Object.entries(CAPS)) {
      const usage = name === 'usd' ? { output: 100, input: protocol === 'anthropic' ? 100 : 10_000 } : undefined
      const server = await sdkServer(t, protocol, (request) => ({ ...search(roundOf(request)), usage }))
      const envelope = { ...ROOMY, allowed_tools: ['look_up'], ...cap }
      const { status, reason, spend } = await harness(t, { envelope }).run(() => converse(server.options))
      t.equal(status, 'aborted')
      t.match(reason, new RegExp(`^${name} cap`))
      assertInsideCaps(t, server, envelope, spend)
      t.ok(spend.usd > 0 && spend.usd <= (cap.max_usd ?? Infinity), 'at the listed price')
    }
  })

  t.test(
    `${sdk}: a kill and a resume pay for no finished call twice, and the run replays with no server`,
    async (t) => {
      const asked = []
      const server = await sdkServer(t, protocol, (request) => {
        const round = roundOf(request)
        if (asked.push(round) === 3) return { ...search(round), delayMs: 600_000 }
        return round < 4 ? search(round) : { text: 'Found it.' }
      })
      const p = project(t, { 'envelope.json': { ...ROOMY, allowed_tools: ['look_up'] } })
      const { env } = server
      const first = p.start(
        [FLOW, '--envelope', 'envelope.json', '--input', JSON.stringify({ sdk, baseURL: server.url })],
        { env },
      )
      await until(() => asked.length === 3 || first.child.exitCode !== null)
      first.child.kill('SIGKILL')
      await first.done

      const resumed = await p.cli(['resume'], { env })
      t.has(resumed, { code: 0, stdout: '"Found it."\n' })
      t.same(asked, [0, 1, 2, 2, 3, 4])
      t.same(await p.records('warn'), [])
      t.has((await p.records('end'))[0].spend, { rounds: 6, tool_calls: 4, unconfirmed: { rounds: 1 } })
      t.notMatch(contentsOf(p.cwd), server.options.apiKey)

      t.has(await p.cli(['replay'], { env: { OPENAI_API_KEY: 'another' } }), { code: 0 })
      t.equal(asked.length, 6)
    },
  )

  t.test(`${sdk}: in a test, the scripted model answers in the provider's place`, async (t) => {
    const server = await sdkServer(t, protocol, [])
    const model = scriptedModel([search(0), 'Found it.'])
    const { output } = await testFlow(() => converse(server.options), {
      model,
      envelope: { ...ROOMY, allowed_tools: ['look_up'] },
    })
    t.equal(output, 'Found it.')
    t.match(model.requests[1].messages, [
      { role: 'user' },
      { role: 'assistant' },
      { content: [{ text: 'nothing on query 0' }] },
    ])
    t.same(server.requests, [])
  })
}

t.test('a rehearsal stops an SDK under every hostile model, and reaches no server', async (t) => {
  const server = await sdkServer(t, 'chat', [])
  const p = project(t, { 'envelope.json': { ...ROOMY, max_rounds: 6, allowed_tools: ['look_up'] } })
  const input = JSON.stringify({ sdk: 'openai', baseURL: server.url })
  const { code, json } = await p.cli(['rehearse', FLOW, '--envelope', 'envelope.json', '--input', input, '--json'])
  t.equal(code, 0)
  t.has(Object.fromEntries(json.scenarios.map(({ scenario, stopped_by }) => [scenario, stopped_by])), {
    'searches-for-ever': 'round cap',
    'floods-calls': 'tool cap',
    'invents-tool': 'unnamed tool',
    hangs: 'provider timeout',
  })
  t.equal(json.worst_case.model, 'openai:gpt-4o-mini')
  t.same(server.requests, [])
})
