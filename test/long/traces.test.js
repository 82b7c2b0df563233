import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { stripVTControlCharacters } from 'node:util'
import t from 'tap'
import { cleanEnv } from '../support/cli.js'
import { collector, outline } from '../support/collector.js'
import { freePorts } from '../support/ports.js'
import { needs } from '../support/programs.js'
import { flowOf, project } from '../support/project.js'
import { scratch, until } from '../support/run.js'
import { linesOf, SWEEP, sweepOf } from '../support/sweep.js'

t.jobs = 2

const TOKEN = 'a-token-for-this-test'
const FLOW = flowOf(`await agent('greeter', { prompt: 'Say hello.' }); return ask('approval', 'Well?')`)
const files = { 'flow.ts': FLOW, 'script.json': [{ text: 'Hello.' }] }
const START = ['--model', 'scripted:script.json', '--otlp']

/** otel-tui is the OpenTelemetry Collector's own receiver, with a screen that shows what it has taken. */
async function realCollector(t) {
  const [http, grpc] = await freePorts(2)
  const command = `stty rows 50 cols 200; exec otel-tui --host 127.0.0.1 --http ${http} --grpc ${grpc} --disable-internal-metrics`
  const env = cleanEnv({ TERM: 'xterm', SHELL: '/bin/sh', AUTH_TOKEN: TOKEN })
  const child = spawn('script', ['-qefc', command, '/dev/null'], { cwd: scratch(t), env })
  const closed = once(child, 'close')
  t.teardown(() => (child.kill('SIGTERM'), closed))
  let screen = ''
  child.stdout.setEncoding('utf8').on('data', (text) => (screen += text))
  const url = `http://127.0.0.1:${http}`
  await until(
    () =>
      child.exitCode !== null ||
      fetch(url).then(
        ({ body }) => body.cancel().then(() => true),
        () => false,
      ),
  )
  return {
    env: { OTEL_EXPORTER_OTLP_ENDPOINT: url, OTEL_EXPORTER_OTLP_TIMEOUT: '120000' },
    type: (keys) => child.stdin.write(keys),
    shows: (...texts) =>
      until(() => texts.every((text) => stripVTControlCharacters(screen).replace(/\s/g, '').includes(text))),
  }
}

t.test(
  'a real collector takes the spans of a run and its resume, as one trace',
  needs('otel-tui', 'script'),
  async (t) => {
    const otel = await realCollector(t)
    const p = project(t, files)
    t.match(await p.run(START, { env: otel.env }), { code: 4, stderr: /warning: Some spans.*HTTP 401/ })

    const env = {
      ...otel.env,
      OTEL_EXPORTER_OTLP_HEADERS: `authorization=Bearer%20${TOKEN}`,
      OTEL_SERVICE_NAME: 'front-desk',
      OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT: 'true',
    }
    const started = await p.run(START, { env })
    const resumed = await p.cli(['resume', '--answer', 'approval=yes', '--otlp'], { env })
    t.same([started.code, resumed.code], [4, 0])
    t.notMatch(started.stderr + resumed.stderr, /warning/)

    await otel.shows('front-desk')
    otel.type('\r')
    await otel.shows('invoke_agentgreeter', 'chat', 'approval')
  },
)

t.test('fork, wrap and worker send spans too', async (t) => {
  const { env, spans } = await collector(t)
  const p = project(t, { 'flow.ts': flowOf(`await step('a', () => 1); await step('b', () => 2)`) })
  await p.run(['--id', 'first'], { env })
  t.same(spans, [], 'and nothing does without the flag')
  await p.cli(['fork', 'first', '--from', 'b', '--otlp'], { env })
  t.same(outline(spans.splice(0)), ['flow.ts completed', '  b completed'])

  const model = ['--model', 'scripted:script.json']
  await project(t, files).cli(['wrap', '--envelope', 'envelope.json', ...model, '--otlp', '--', 'true'], { env })
  t.match(outline(spans.splice(0)), [/completed/, '  command completed'])

  t.match(await p.run(['--enqueue', '--otlp'], { env }), { code: 2 })
  await p.run(['--enqueue'])
  const worker = p.start(['worker', '--otlp'], { env })
  await until(() => worker.output.stderr.includes('completed'))
  worker.child.kill('SIGTERM')
  t.match(await worker.done, { code: 0 })
  t.same(outline(spans), ['flow.ts completed', '  a completed', '  b completed'])
})

for (const mode of [[], ['--in-process']]) {
  const name = ['sweep', ...mode].join(' ')
  const sweep = (t, env) =>
    sweepOf(t, "await step('a', () => 1)", { 'in.ndjson': linesOf(1, 2) }).cli([...SWEEP, ...mode, '--otlp'], { env })

  t.test(`${name} sends a trace for each run`, async (t) => {
    const { env, spans } = await collector(t)
    t.match(await sweep(t, env), { code: 0 })
    const traces = [...new Set(spans.map(({ traceId }) => traceId))]
    t.same(
      traces.map((id) => outline(spans.filter(({ traceId }) => traceId === id))),
      Array(2).fill(['flow.ts completed', '  a completed']),
    )
  })

  t.test(`${name} says once that spans were lost`, async (t) => {
    const { env } = await collector(t, (response) => response.writeHead(401).end())
    const { code, stderr } = await sweep(t, env)
    t.same([code, stderr.match(/warning: Some spans.*HTTP 401/g)?.length], [0, 1])
  })
}

t.test('with no timeout set, a collector that never answers does not hold the command', async (t) => {
  const { url } = await collector(t, () => true)
  const p = project(t, { 'flow.ts': flowOf('return 7') })
  const result = await p.run(['--otlp'], { env: { OTEL_EXPORTER_OTLP_ENDPOINT: url } })
  t.match(result, { code: 0, json: 7, stderr: /warning: Some spans.*did not answer in time/ })
})
