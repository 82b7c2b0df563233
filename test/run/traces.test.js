import fs from 'node:fs'
import { agent, ask, enqueueFlow, mapSteps, runFlow, startWorker, step, tool, z } from 'stepbook'
import t from 'tap'
import { forkRun, loadRun } from '#lib/run/index.js'
import { collector, outline } from '../support/collector.js'
import { flowOf, project } from '../support/project.js'
import { harness, ROOMY, until } from '../support/run.js'

/** Gives this process only these of OpenTelemetry's variables, and no proxy. So these tests run one at a time. */
function setEnv(variables) {
  for (const name of Object.keys(process.env)) if (/^OTEL_|_proxy$/i.test(name)) delete process.env[name]
  Object.assign(process.env, variables)
}

async function traced(t, { env, reply, ...options } = {}) {
  const c = await collector(t, reply)
  setEnv({ ...c.env, ...env })
  return { ...c, ...harness(t, options) }
}

const otlp = true
const lateWarnings = []
process.removeAllListeners('warning').on('warning', (warning) => lateWarnings.push(warning))

const lookUp = tool({
  name: 'look_up',
  description: 'Looks up.',
  input: z.object({ what: z.string() }),
  run: () => 'PRIVATE result',
})
const PRIVATE = {
  envelope: { allowed_tools: ['look_up'] },
  turns: [{ calls: [{ name: 'look_up', input: { what: 'PRIVATE argument' } }] }, { text: 'PRIVATE reply' }],
}
async function talk() {
  await agent('helper', { prompt: 'PRIVATE prompt', tools: [lookUp] })
  await step('check', 'sk-0123456789', () => Promise.reject(Object.assign(new Error('PRIVATE error'), { code: 'no' })))
}

t.test('a span arrives while the run is going, at the endpoint and with the headers that were set', async (t) => {
  const h = await traced(t, {
    env: {
      OTEL_EXPORTER_OTLP_HEADERS: 'Authorization=Bearer%20a=b, x-team=red',
      OTEL_SERVICE_NAME: 'desk',
      OTEL_RESOURCE_ATTRIBUTES: 'service.name=other,region=north',
    },
  })
  async function watched() {
    await step('first', () => 1)
    return step('look', () => until(() => h.spans[0]?.name))
  }
  t.match(await h.run(watched, { otlp }), { status: 'completed', output: 'first' })
  t.same(outline(h.spans), ['watched completed', '  first completed', '  look completed'])
  t.match(h.requests[0], {
    url: /^\/v1\/traces$/,
    headers: { authorization: 'Bearer a=b', 'x-team': 'red' },
    resource: { 'service.name': 'desk', region: 'north' },
  })
})

t.test('the variables for traces come first, and their endpoint is used as it is', async (t) => {
  const h = await traced(t, { env: { OTEL_EXPORTER_OTLP_HEADERS: 'a=1', OTEL_EXPORTER_OTLP_TRACES_HEADERS: 'a=2' } })
  process.env.OTEL_EXPORTER_OTLP_TRACES_ENDPOINT = `${h.url}/own`
  await h.run(() => 1, { otlp })
  t.match(h.requests, [{ url: /^\/own$/, headers: { a: '2' }, resource: { 'service.name': 'stepbook' } }])
})

t.test('spans have the tokens and the error codes, and no input, output or error message', async (t) => {
  const h = await traced(t, PRIVATE)
  const { spend } = await h.run(talk, { otlp })
  t.match(outline(h.spans), [
    'talk failed',
    '  invoke_agent helper completed',
    /^ {4}chat .* completed$/,
    '    execute_tool look_up completed',
    /^ {4}chat .* completed$/,
    '  check failed',
  ])
  const tokens = h.spans.map(({ attributes }) => Number(attributes['gen_ai.usage.input_tokens'] ?? 0))
  t.equal(
    tokens.reduce((sum, each) => sum + each),
    spend.input_tokens,
  )
  t.match(h.spans.at(-2), { status: { code: 2 }, attributes: { 'error.type': 'no' } })
  t.notMatch(h.requests.map(({ body }) => body).join(), /PRIVATE|sk-/)
})

t.test('content is sent when it is asked for, with secrets masked', async (t) => {
  const env = { OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT: 'true', OTEL_TEST_KEY: 'sk-0123456789' }
  const h = await traced(t, { ...PRIVATE, env })
  await h.run(talk, { otlp })
  const sent = h.requests.map(({ body }) => body).join()
  for (const what of ['prompt', 'argument', 'result', 'reply', 'error']) t.match(sent, `PRIVATE ${what}`)
  t.equal(h.spans.at(-2).attributes['stepbook.step.input'], '"[masked OTEL_TEST_KEY]"')
})

t.test('resumes continue one trace, and a step that runs again gets a new span', async (t) => {
  const h = await traced(t)
  let calls = 0
  const flow = () =>
    step('outer', async () => {
      await step('once', () => 1)
      await ask('q', 'Well?')
      await step('flaky', () => (calls++ === 0 ? Promise.reject(new Error('no')) : 2))
    })
  await h.run(flow, { otlp })
  await t.rejects(h.resume(flow, { otlp, answers: { nothing: 1 } }), { code: 'unknown_step' })
  await h.resume(flow, { otlp, answers: { q: 'yes' } })
  await h.resume(flow, { otlp })
  await h.resume(flow, { otlp })
  t.same(outline(h.spans), [
    'flow waiting',
    ...['  outer unfinished', '    once completed', '    q waiting'],
    ...['  flow failed', '    outer failed', '      q completed', '      flaky failed'],
    ...['  flow completed', '    outer completed', '      flaky completed'],
  ])
})

t.test('a resume sends what earlier processes did without the option, but a refused one does not', async (t) => {
  const h = await traced(t)
  const flow = async () => [await step('a', () => 1), await ask('q', 'Well?')]
  await h.run(flow)
  const changed = () => step('a', 'other input', () => 1)
  await t.rejects(h.resume(changed, { otlp, answers: { q: 'yes' } }), { name: /Refusal|Mismatch/ })
  t.same(h.requests, [])
  await h.resume(flow, { otlp, answers: { q: 'yes' } })
  t.same(outline(h.spans), ['flow waiting', '  a completed', '  q waiting', '  flow completed', '    q completed'])
})

t.test("a fork has a trace of its own, without the original's steps", async (t) => {
  const h = await traced(t)
  const flow = async () => [await step('a', () => 1), await step('b', () => 2)]
  await h.run(flow)
  await forkRun(await loadRun(h.folder), flow, { from: 'b', dir: h.dir, otlp })
  t.same(outline(h.spans), ['flow completed', '  b completed'])
})

t.test('a worker sends the spans of a run that was queued, in several requests if they are many', async (t) => {
  const h = await traced(t)
  const flow = () => mapSteps('each', Array(600).fill(0), () => 1)
  await enqueueFlow(flow, { dir: h.dir, envelope: ROOMY })
  const stop = new AbortController()
  await startWorker({ dir: h.dir, flows: [flow], otlp, signal: stop.signal, onEnd: () => stop.abort() })
  const lines = outline(h.spans)
  t.same([lines[0], lines[1], lines.length], ['flow completed', '  each completed', 602])
  t.ok(h.requests.length > 1)
})

t.test('spans that a busy collector has refused are sent again, and those that it may have are not', async (t) => {
  const statuses = [500, 503]
  const h = await traced(t, { reply: (response) => statuses[0] && response.writeHead(statuses.shift()).end() })
  const warned = (code) => until(async () => (await h.warnings()).includes(code))
  async function flow() {
    await step('lost', () => 1)
    await step('held', () => warned('spans_lost'))
    await step('last', () => warned('spans_delayed'))
  }
  t.match(await h.run(flow, { otlp }), { status: 'completed' })
  t.same(outline(h.spans), ['flow completed', '  held completed', '  last completed'])
  t.match(await until(() => lateWarnings[0]), { message: /HTTP 500/ }, 'a loss is also reported outside the journal')
})

t.test('a collector that never answers, or rejects spans, costs the run only a warning', async (t) => {
  for (const [reply, timeout, why] of [
    [() => true, '100', /did not answer in time/],
    [(response) => response.end('{"partialSuccess":{"rejectedSpans":"1"}}'), '120000', /rejected some/],
  ]) {
    const h = await traced(t, { reply, env: { OTEL_EXPORTER_OTLP_TIMEOUT: timeout } })
    t.match(await h.run(() => 7, { otlp }), { status: 'completed', output: 7 })
    t.match(await until(() => lateWarnings.find(({ message }) => why.test(message))), { code: 'spans_lost' })
  }
})

t.test('settings that cannot work are refused before anything is written, and are not repeated', async (t) => {
  const h = await traced(t)
  for (const [name, value] of [
    ['ENDPOINT', ''],
    ['ENDPOINT', 'hunter2:4318'],
    ['ENDPOINT', h.url.replace('//', '//me:hunter2@')],
    ['PROTOCOL', 'grpc'],
    ['TIMEOUT', '5s'],
    ['HEADERS', 'hunter2'],
    ['HEADERS', 'a=hunter2%'],
    ['HEADERS', 'a=hunter2%0A.'],
  ]) {
    setEnv({ ...h.env, [`OTEL_EXPORTER_OTLP_${name}`]: value })
    const message = new RegExp(`^(?!.*hunter2).*OTEL_EXPORTER_OTLP_${name}`)
    await t.rejects(h.run(talk, { otlp }), { code: 'bad_otlp', message })
  }
  await t.rejects(startWorker({ dir: h.dir, otlp, signal: AbortSignal.abort() }), { code: 'bad_otlp' })
  t.match(await runFlow(() => 1, { id: 'test', dir: h.dir, envelope: ROOMY }), { status: 'completed' })
  t.same(h.requests, [])
})

t.test('after a kill, the command closes the spans that the dead process had open', async (t) => {
  const c = await collector(t)
  const body = `await step('outer', async () => {
    await step('a', () => 1)
    await step('b', () => fs.existsSync('go') || wait(600_000))
  })`
  const p = project(t, { 'flow.ts': flowOf(body) })
  const args = ['--envelope', 'envelope.json', '--otlp']
  const { child, done } = await p.startUntil(args, ({ id }) => id === 'outer/b', { env: c.env })
  await until(() => c.spans.length > 0)
  child.kill('SIGKILL')
  await done
  fs.writeFileSync(`${p.cwd}/go`, '')
  t.match(await p.cli(['resume', '--otlp'], { env: c.env }), { code: 0 })
  t.same(outline(c.spans), [
    ...['flow.ts crashed', '  outer unfinished', '    a completed', '    b unfinished'],
    ...['  flow.ts completed', '    outer completed', '      b completed'],
  ])
})

t.test('the command gives its result and a warning when the collector drops its connection', async (t) => {
  const { env } = await collector(t, (response) => response.destroy())
  const p = project(t, { 'flow.ts': flowOf('return 7') })
  t.match(await p.run(['--otlp', '-q'], { env }), { code: 0, json: 7, stderr: /warning: Some spans may be missing/ })
})
