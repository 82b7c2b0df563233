// Time across crashes, pauses and changes of the clock.
import { setTimeout as wait } from 'node:timers/promises'
import { agent, ask, step } from 'stepbook'
import t from 'tap'
import { History } from '#lib/run/state/history.js'
import { served } from '../support/agents.js'
import { modelServer } from '../support/model-server.js'
import { flowOf, project } from '../support/project.js'
import { harness, ROOMY, until, writeFiles } from '../support/run.js'

t.jobs = 6
const secondsBetween = (a, b) => (Date.parse(b.at) - Date.parse(a.at)) / 1000

t.test('a resume waits out what is left of a backoff', async (t) => {
  const h = harness(t)
  const stop = new AbortController()
  const flow = () =>
    step('a', (_, { attempt }) => attempt > 1 || Promise.reject(new Error('no')), {
      retries: { count: 1, delaySeconds: 2 },
    })
  await h.run(flow, { signal: stop.signal, onRecord: ({ type }) => type === 'attempt' && stop.abort() })
  t.equal((await h.resume(flow)).output, true)
  const [attempt] = await h.records('attempt')
  t.ok(secondsBetween(attempt, await h.step('a')) >= attempt.retry_in_seconds - 0.01)
})

t.test("and a server's Retry-After, unless it changes the model", async (t) => {
  const h = await served(t, [{ status: 429, headers: { 'retry-after': '500' } }, { text: 'done' }])
  const flow = () => agent('a', { prompt: 'go' })
  const stop = new AbortController()
  await h.run(flow, { signal: stop.signal, onRecord: ({ type }) => type === 'attempt' && stop.abort() })
  t.has(await h.resume(flow, { signal: AbortSignal.timeout(1500) }), { status: 'interrupted' })
  t.equal(h.server.requests.length, 1)

  const model = { name: 'anthropic:claude-other', baseUrl: h.server.url, apiKey: h.server.env.ANTHROPIC_API_KEY }
  t.equal((await h.resume(flow, { model })).output, 'done')
})

t.test('an answer that comes after the timeout is refused, and the default or the error stands', async (t) => {
  for (const [options, ending] of [
    [{ default: 'no' }, { output: 'no' }],
    [{}, { error: { code: 'timeout' } }],
  ]) {
    const h = harness(t)
    const flow = () => ask('go', 'Go?', { timeoutSeconds: 0.3, ...options })
    await h.run(flow)
    await h.crashAfter(({ type }) => type === 'start')
    t.match(await h.resume(flow, { answers: { go: 'yes' } }), ending)
    t.equal((await h.warnings())[0], 'late_answer')
  }
})

t.test('an answer that came in time stands, though its resume crashed and the time has since run out', async (t) => {
  const h = harness(t)
  const asking = (timeoutSeconds) => () => ask('go', 'Go?', { timeoutSeconds, default: 'no' })
  await h.run(asking(600))
  await h.resume(asking(600), { answers: { go: 'yes' } })
  await h.crashAfter(({ type }) => type === 'resume')
  const [[start], [resume]] = [await h.records('start'), await h.records('resume')]
  await wait(200)
  t.equal((await h.resume(asking(secondsBetween(start, resume) + 0.1))).output, 'yes')
})

t.test('a pause fails no command, call or step that ended in time, and does not count as running', async (t) => {
  const server = await modelServer(t, {
    protocol: 'chat',
    reply: () => until(() => p.has('go')).then(() => ({ text: 'hi' })),
  })
  const p = project(t, {
    'envelope.json': { ...ROOMY, max_seconds: 600 },
    'flow.ts': flowOf(`return Promise.all([
      stepbook.exec('command', ['sh', '-c', 'touch began; until [ -e go ]; do sleep 0.05; done'], { timeoutSeconds: 5 }).then((r) => [r.exitCode, r.timedOut]),
      agent('call', { prompt: 'go', model: { name: 'local:test', firstByteSeconds: 5 } }),
      step('slow', async () => { while (!fs.existsSync('go')) await wait(50); await wait(1200); return 1 }, { timeoutSeconds: 6 }),
    ])`),
  })
  const { child, done } = p.start(['--envelope', 'envelope.json', '--model', server.model, '--base-url', server.url])
  await until(() => p.has('began') && server.requests.length > 0)
  child.kill('SIGSTOP')
  writeFiles(p.cwd, { go: '' })
  await wait(6500)
  child.kill('SIGCONT')
  t.strictSame((await done).json, [[0, false], 'hi', 1])
  t.equal(server.tally.rounds, 1)

  const records = await p.records()
  const elapsed = secondsBetween(records[0], records.at(-1))
  t.ok(records.at(-1).spend.seconds < elapsed - 5, 'if the run ends')
  t.ok(new History(records.slice(0, -1)).root.seconds < elapsed - 5, 'or if it crashes')
})

t.test('a change of the time of day counts against no cap after a crash', async (t) => {
  const jump = `const Real = Date; let ahead = 0
    globalThis.Date = class extends Real { constructor(...args) { super(...(args.length ? args : [Date.now()])) }; static now = () => Real.now() + ahead }`
  const p = project(t, {
    'envelope.json': { ...ROOMY, max_seconds: 600 },
    'flow.ts': flowOf(
      `return step('outer', async () => {
        await step('sleep', () => void (ahead = 8 * 3600e3))
        return step('die', () => ahead > 0 && process.kill(process.pid, 'SIGKILL'))
      }, { limits: { max_seconds: 600 } })`,
      jump,
    ),
  })
  t.equal((await p.run()).signal, 'SIGKILL')
  t.has(await p.cli(['resume']), { code: 0, stdout: 'false\n' })
})

for (const [where, envelope, limits, code] of [
  ['the envelope', { max_seconds: 3 }, {}, 3],
  ['limits', {}, { max_seconds: 3 }, 1],
]) {
  t.test(`a run that keeps crashing inside one long step reaches the max_seconds of ${where}`, async (t) => {
    const flow = flowOf(
      `await step('long', () => wait(1500).then(() => process.kill(process.pid, 'SIGKILL')), { limits: ${JSON.stringify(limits)} })`,
    )
    const p = project(t, { 'envelope.json': { ...ROOMY, ...envelope }, 'flow.ts': flow })
    let result = await p.run()
    for (let crashes = 1; result.signal && crashes < 8; crashes++) result = await p.cli(['resume'])
    t.match(result, { code, stderr: /time cap/ })
  })
}

t.test('a pause longer than max_seconds aborts nothing, though a timer that it made late calls a step', async (t) => {
  const flow = flowOf(
    `setTimeout(() => process.kill(process.pid, 'SIGSTOP')); fs.writeFileSync('began', ''); await wait(300); return step('a', () => 1)`,
  )
  const p = project(t, { 'envelope.json': { ...ROOMY, max_seconds: 6 }, 'flow.ts': flow })
  const { child, done } = p.start(['--envelope', 'envelope.json'])
  await until(() => p.has('began'))
  await wait(7500)
  child.kill('SIGCONT')
  t.has(await done, { code: 0, stdout: '1\n' })
})

t.test('a blocking call is no pause, and counts against max_seconds', async (t) => {
  const flow = flowOf(`Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 3000)`)
  t.match(await project(t, { 'envelope.json': { ...ROOMY, max_seconds: 2 }, 'flow.ts': flow }).run(), {
    code: 3,
    stderr: /time cap/,
  })
})
