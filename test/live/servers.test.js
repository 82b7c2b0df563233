// What must hold on real servers, whatever a real model says.
import { createServer } from 'node:http'
import { text as textOf } from 'node:stream/consumers'
import { agent, tool, z } from 'stepbook'
import t from 'tap'
import { startLlamaCpp, startOllama, TINY } from '../support/live/servers.js'
import { listen } from '../support/model-server.js'
import { needs } from '../support/programs.js'
import { flowOf, project } from '../support/project.js'
import { harness, ROOMY, until } from '../support/run.js'

const WINDOW = 2048
const STORY = 'Write a long story about a lighthouse keeper.'
/** The model's words may be of any length, or none, and an agent may fail of that. Nothing else is excused. */
const orNothing = (error) =>
  ['truncated', 'limit', 'empty_summary'].includes(error.code) ? null : Promise.reject(error)

t.test('llama.cpp', needs('llama-server', 'ollama', 'curl'), async (t) => {
  const server = await startLlamaCpp(t, TINY, WINDOW)
  const modelOf = (provider) => ({ name: `${provider}:${TINY.id}`, baseUrl: `${server.origin}/v1`, apiKey: 'none' })
  for (const provider of ['local', 'anthropic', 'openai']) {
    t.test(provider, async (t) => holdsOn(t, modelOf(provider), server.counted))
  }
  t.test('typed output', async (t) => fitsSchemas(t, modelOf('local')))

  t.test('tool calls stop at their cap, and a notice after a result is accepted', async (t) => {
    const h = harness(t, { envelope: { allowed_tools: ['coin.flip'], max_tool_calls: 2, max_rounds: 3 } })
    let runs = 0
    const input = z.object({ guess: z.enum(['heads', 'tails']) })
    const tools = [tool({ name: 'coin.flip', description: 'Flip a coin.', input, run: () => (runs++, 'Again.') })]
    // This model was never taught to call tools, but it copies.
    const example = [
      { role: 'user', content: 'The function returned:\nAgain.' },
      { role: 'assistant', content: '<tool_call>{"name": "coin_flip", "arguments": {"guess": "heads"}}</tool_call>' },
    ]
    const prompt = [...Array(5).fill(example).flat(), example[0]]
    const options = { prompt, tools, maxOutputTokens: 100, providerFields: { temperature: 0 } }
    t.match(await h.run(() => agent('a', options), { model: modelOf('local') }), {
      status: 'aborted',
      reason: /^tool cap/,
    })
    t.equal(runs, 2)
    t.match((await h.step('a/model#3')).output.notices.at(-1), /last round/)
  })

  t.test('a prompt that the server refuses as too long is free', async (t) => {
    const result = await harness(t).run(() => agent('a', { prompt: 'word '.repeat(WINDOW) }), {
      model: modelOf('local'),
    })
    t.match(result, { error: { code: 'context_overflow' }, spend: { rounds: 0 } })
  })
})

t.test('Ollama', needs('ollama', 'curl'), async (t) => {
  const { origin } = await startOllama(t, TINY, { OLLAMA_CONTEXT_LENGTH: String(WINDOW) })
  const model = { name: `ollama:${TINY.id}`, baseUrl: origin }
  const relay = await countingRelay(t, origin)
  holdsOn(t, model, relay.counted, relay.origin)
  t.test('typed output', async (t) => fitsSchemas(t, model))
})

function holdsOn(t, model, counted, countedAt = model.baseUrl) {
  t.test("the journal's tokens are the server's", async (t) => {
    const before = await counted()
    const h = harness(t)
    const flow = async () => {
      for (const prompt of ['Name a colour.', STORY]) {
        await agent('a', { prompt, thread: 'chat', maxOutputTokens: 40, maxRounds: 2 }).catch(orNothing)
      }
    }
    const { status, spend } = await h.run(flow, { model: { ...model, baseUrl: countedAt } })
    const after = await counted()
    t.equal(status, 'completed')
    for (const key of ['input_tokens', 'output_tokens']) t.equal(spend[key], after[key] - before[key], key)
    t.notMatch((await h.warnings()).join(), /usage_estimated|over_reservation|prompt_truncated/)
  })

  t.test('the output cap holds across parallel agents, and a reply that it cuts off is no answer', async (t) => {
    const h = harness(t, { envelope: { max_output_tokens: 50 } })
    const writeForEver = async (name) => {
      for (;;) await agent(name, { prompt: STORY, maxOutputTokens: 20 }).catch(orNothing)
    }
    const { reason, spend } = await h.run(() => Promise.all(['a', 'b', 'c'].map(writeForEver)), { model })
    t.match(reason, /^output cap/)
    t.ok(spend.output_tokens > 30 && spend.output_tokens <= 50, `${spend.output_tokens} tokens`)
    const whole = (await h.records('step')).filter(({ kind, output }) => kind === 'model' && output)
    t.strictSame(
      whole.filter(({ spend }) => spend.output_tokens === 20),
      [],
    )
  })

  t.test('a kill in mid-stream resumes, repeats only that call, and is charged its reservation', async (t) => {
    const flow = flowOf(`
      await step('first', () => fs.appendFileSync('effects', 'ran'))
      await agent('a', { prompt: '${STORY}', maxOutputTokens: 150, maxRounds: 2 }).catch(() => null)
      return 'finished'`)
    const p = project(t, { 'flow.js': flow, 'envelope.json': { ...ROOMY, flow: 'flow.js' } })
    const env = { ANTHROPIC_API_KEY: 'none', OPENAI_API_KEY: 'none' }
    const args = ['--envelope', 'envelope.json', '--verbose', '--model', model.name, '--base-url', model.baseUrl]
    const first = await p.startUntil(args, ({ type, kind }) => type === 'start' && kind === 'model', { env })
    await until(() => /a\/model[^]*\n.*\w+ \w+ \w+$/.test(first.output.stderr))
    first.child.kill('SIGKILL')
    await first.done
    t.strictSame(
      (await p.records('step')).map(({ id }) => id),
      ['first'],
    )

    t.equal((await p.cli(['resume'], { env })).json, 'finished')
    t.equal(p.read('effects'), 'ran')
    const settled = (await p.records('step')).reduce((sum, { spend }) => sum + spend.output_tokens, 0)
    t.equal((await p.records('end'))[0].spend.output_tokens, 150 + settled)
  })

  t.test("a thread that outgrows the server's window is compacted", async (t) => {
    const h = harness(t)
    const turns = Array.from({ length: 3 }, (_, at) => [
      { role: 'user', content: `Note ${at}: ${'the quick brown fox jumps over the lazy dog. '.repeat(60)}` },
      { role: 'assistant', content: 'Noted.' },
    ])
    // A model this small cannot be asked to keep it short, so the first full stop ends each reply.
    const stop = model.name.startsWith('anthropic') ? { stop_sequences: ['.'] } : { stop: ['.'] }
    const options = { thread: 'chat', maxOutputTokens: 300, providerFields: stop }
    const flow = async () => {
      for (const turn of turns)
        await agent('a', { ...options, prompt: [...turn, { role: 'user', content: 'Name an animal.' }] }).catch(
          orNothing,
        )
    }
    t.has(await h.run(flow, { model }), { status: 'completed' })
    const calls = (await h.records('step')).filter(({ kind }) => kind === 'model')
    t.match(calls.find(({ error }) => error?.code === 'context_overflow').error.message, `context of ${WINDOW} tokens`)
    t.ok(calls.find(({ name }) => name === 'compact').spend.input_tokens > 0)
    t.ok(calls.every(({ spend }) => spend.input_tokens < WINDOW))
  })
}

/** The model cannot follow a schema by itself, so a first answer that fits was enforced by the server. */
function fitsSchemas(t, model) {
  const tree = z.object({
    leaf: z.boolean(),
    get children() {
      return z.array(tree).max(0)
    },
  })
  const schemas = {
    'bounds and an optional field': z.object({ stars: z.int().min(1).max(5), note: z.string().max(20).optional() }),
    'a list at the root': z
      .array(z.enum(['red', 'green']))
      .min(2)
      .max(3),
    'a pattern': z.object({ code: z.string().regex(/^[A-Z]{2}-\d{3}$/), id: z.uuid() }),
    'a union': z.discriminatedUnion('kind', [
      z.object({ kind: z.literal('yes') }),
      z.object({ kind: z.literal('no') }),
    ]),
    'a tuple': z.tuple([z.boolean(), z.int().min(0).max(9)]),
    recursion: tree,
  }
  for (const [what, output] of Object.entries(schemas)) {
    t.test(what, async (t) => {
      const h = harness(t)
      const result = await h.run(
        () => agent('a', { prompt: 'Answer briefly.', output, maxRounds: 1, maxOutputTokens: 300 }),
        { model },
      )
      t.ok(output.safeParse(result.output).success, result.reason)
      t.notMatch((await h.warnings()).join(), 'schema_refused')
    })
  }

  t.test('the final answer of an agent with tools', async (t) => {
    const h = harness(t, { envelope: { allowed_tools: ['noop'] } })
    const tools = [tool({ name: 'noop', description: 'Does nothing.', input: z.object({}), run: () => 'Nothing.' })]
    const output = schemas['bounds and an optional field']
    const result = await h.run(() => agent('a', { prompt: 'Rate the sea.', tools, output, maxRounds: 1 }), { model })
    t.ok(output.safeParse(result.output).success, result.reason)
  })
}

/** Ollama keeps no totals, so this passes its replies on and adds up the counts in them. */
async function countingRelay(t, target) {
  const totals = { input_tokens: 0, output_tokens: 0 }
  const server = createServer(async (request, response) => {
    const body = (await textOf(request)) || undefined
    const reply = await fetch(target + request.url, { method: request.method, body })
    const said = await reply.text()
    const [, input = 0, output = 0] = /"prompt_tokens":(\d+),"completion_tokens":(\d+)/.exec(said) ?? []
    totals.input_tokens += Number(input)
    totals.output_tokens += Number(output)
    response.writeHead(reply.status).end(said)
  })
  return { origin: await listen(t, server), counted: () => ({ ...totals }) }
}
