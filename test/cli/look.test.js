import { execFileSync } from 'node:child_process'
import fs from 'node:fs'
import path from 'node:path'
import t from 'tap'
import { CHECKOUT } from '../support/cli.js'
import { needs } from '../support/programs.js'
import { flowOf, project } from '../support/project.js'
import { until, writeFiles } from '../support/run.js'

t.jobs = 2
const example = project(t)
await example.cli(['--envelope', path.join(CHECKOUT, 'envelope.json'), '--id', 'fix'])

t.test('ls prints each status with its step, newest first, and a damaged run hides none', async (t) => {
  const body = `await step('big', () => 'x'.repeat(input.size)); if (input.fail) await step('bad', () => Promise.reject(1)); await step('held', () => wait(input.ms))`
  const p = project(t, { 'flow.ts': flowOf(body) })
  const args = (id, input) => [
    '--envelope',
    'envelope.json',
    '--id',
    id,
    '--input',
    JSON.stringify({ size: 20_000, ms: 0, ...input }),
  ]
  await p.cli(args('done'))
  await p.cli(args('failed', { fail: true }))
  const { child, done } = p.start(args('live', { ms: 1e6, size: 1 }))
  await until(
    async () =>
      (await p.records('start')).some(({ id }) => id === 'held') &&
      p.read('.stepbook/latest/journal.ndjson').includes('"live"'),
  )
  writeFiles(p.cwd, {
    '.stepbook/runs/broken/journal.ndjson': 'not JSON\n',
    '.stepbook/runs/.DS_Store': '',
    '.stepbook/runs/odd/journal.ndjson/x': '',
  })

  const listed = async () => (await p.cli(['ls', '--json'])).json.map(({ id, status, step }) => [id, status, step])
  t.same(await listed(), [
    ['broken', 'damaged', null],
    ['live', 'running', 'held'],
    ['failed', 'failed', 'bad'],
    ['done', 'completed', null],
  ])
  child.kill('SIGKILL')
  await done
  t.match(await p.cli(['ls']), {
    code: 0,
    stdout: /\nlive +flow.ts +crashed +held +\d+ s\n/,
    stderr: /line 1 is damaged/,
  })
})

t.test('show prints the tree with its spend, a step in full, and an agent as a conversation', async (t) => {
  t.match(
    (await example.cli(['show'])).stdout,
    /Run fix completed.*\n✓ fix .* 6 rounds, 4 calls[^\n]*\n {2}✓ patch .*\n {4}✓ repo.read /s,
  )
  t.match(
    (await example.cli(['show', 'fix', 'patch'])).stdout,
    /user \(patch\):\n {2}median.*call \(model#2\):\n {2}repo.read.*result \(repo.read\):.*\.sort\(\)/s,
  )
  t.match((await example.cli(['show', 'fix', 'test#2', '--json'])).json, {
    id: 'fix/test#2',
    input: { argv: ['node', '--test'] },
    output: { exitCode: 0 },
  })
  const { json } = await example.cli(['show', '--json'])
  t.equal(json.steps[1].spend.input_tokens, json.spend.input_tokens)
})

t.test('show --otlp prints one tree of spans with the GenAI attributes', async (t) => {
  const { spans } = (await example.cli(['show', '--otlp'])).json.resourceSpans[0].scopeSpans[0]
  const ids = new Set(spans.map(({ spanId }) => spanId))
  t.same([spans.length, ids.size, spans.filter(({ parentSpanId }) => !ids.has(parentSpanId)).length], [17, 17, 1])
  t.ok(
    spans.every(
      (span) =>
        /^[0-9a-f]{32} [0-9a-f]{16}$/.test(`${span.traceId} ${span.spanId}`) &&
        BigInt(span.startTimeUnixNano) <= BigInt(span.endTimeUnixNano),
    ),
  )

  const values = (key) =>
    spans.flatMap(({ attributes }) =>
      attributes.filter((each) => each.key === key).map(({ value }) => Object.values(value)[0]),
    )
  t.same([...new Set(values('gen_ai.operation.name'))], ['invoke_agent', 'chat', 'execute_tool'])
  t.equal(
    values('gen_ai.usage.input_tokens').reduce((sum, tokens) => sum + Number(tokens), 0),
    (await example.records('end'))[0].spend.input_tokens,
  )
})

t.test('graph folds repeats into loops with counts', async (t) => {
  const { stdout } = await example.cli(['graph'])
  const idOf = (label) => new RegExp(`(s\\d+)\\["${label}"`).exec(stdout)[1]
  t.match(stdout, `${idOf('patch ×2')} -->|"×2"| ${idOf('test ×2')}\n`)
  t.match(stdout, `${idOf('test ×2')} --> ${idOf('patch ×2')}\n`)
})

t.test('graph does not join steps that ran side by side, however quick', async (t) => {
  const p = project(t, {
    'flow.ts': flowOf(
      `const s = (name) => step(name, () => 1); await s('a'); await Promise.all([s('b'), s('c')]); await s('d')`,
    ),
  })
  await p.run()
  t.same(
    (await p.cli(['graph', '--json'])).json.edges.map(({ from, to }) => from + to),
    ['ab', 'ac', 'bd', 'cd'],
  )
})

t.test("a model's text reaches no terminal as an escape code, and cannot break the Mermaid", async (t) => {
  const nasty = 'x"]\nend\nclick s1 call evil()\x1b]0;title\x07\x9b<b>%%'
  const body = `const said = await agent('a', { prompt: 'go' }); await step(said, () => { throw new Error(said) })`
  const p = project(t, { 'flow.ts': flowOf(body), 's.json': [{ text: nasty }] })
  await p.run(['--id', 'r', '--model', 'scripted:s.json'])
  for (const args of [['ls'], ['show'], ['show', 'r', 'a'], ['show', '--json'], ['logs', '-v'], ['logs', '--json']]) {
    t.notMatch((await p.cli(args)).stdout, /[^\P{Cc}\n]/u, args.join(' '))
  }
  t.equal((await p.cli(['show', 'r', 'a', '--json'])).json.output, nasty, 'JSON still has the text as it was')
  t.match((await p.cli(['graph'])).stdout, /\n {2}s2\["[\w .#;]+, 1 failed"\]\n/)
})

t.test('logs -f --json prints every record once, across a kill and a resume, and ends with the run', async (t) => {
  const p = project(t, {
    'flow.ts': flowOf(
      `await step('a', () => 1); await step('held', async () => { while (!fs.existsSync('go')) await wait(10) })`,
    ),
  })
  const first = await p.startUntil(['--envelope', 'envelope.json'], ({ id }) => id === 'held')
  const logs = p.start(['logs', '-f', '--json'])
  await until(() => logs.output.stdout.includes('held'))
  first.child.kill('SIGKILL')
  await first.done
  writeFiles(p.cwd, { go: '' })
  await p.cli(['resume'])
  t.equal((await logs.done).stdout, fs.readFileSync(p.journal, 'utf8'))
  t.match((await p.cli(['logs'])).stdout, /✓ a .*Resumed\n.*✓ held .*Ended completed/s)
})

t.test('diff finds a step that only one run has, and says when there is no difference', async (t) => {
  const p = project(t, {
    'flow.ts': flowOf(
      `await step('a', () => 1); if (process.env.MORE) await step('more', () => 1); await step('z', () => 1)`,
    ),
  })
  for (const [id, MORE] of [
    ['a', ''],
    ['b', '1'],
    ['c', ''],
  ])
    await p.run(['--id', id], { env: { MORE } })
  t.match((await p.cli(['diff', 'a', 'b'])).stdout, /diverge at step more, which only b has/)
  t.equal((await p.cli(['diff', 'a', 'c', '--json'])).json.parting, null)
})

t.test('the jq recipes in the docs work', needs('jq'), async (t) => {
  const [, script] = /## jq recipes\n+```sh\n(.*?)```/s.exec(
    fs.readFileSync(path.join(CHECKOUT, 'docs/debugging.md'), 'utf8'),
  )
  const [setUp, ...recipes] = script.split('\n\n')
  const outputs = recipes.map((recipe) =>
    execFileSync('sh', ['-ec', `${setUp}\n${recipe}`], { cwd: example.cwd, encoding: 'utf8' }),
  )
  t.matchOnly(outputs, [
    /^{"id":"copy-project","input":null,"output":".scratch\/fix"}\n/,
    /"status": "completed".*"rounds": 6/s,
    /^With no comparator.*\nmedian/,
    /"repo.edit": 2/,
    /^{"id":"fix\/test","log":".*"}\n$/,
    /^({"id":".*","ms":\d+}\n){3}$/,
  ])
})

t.test('graph folds many names that differ only in a number', async (t) => {
  const body = `await step('phase1', () => 1); await step('phase2', () => 1); for (let n = 0; n < 600; n++) await step('page-' + n, () => n)`
  const p = project(t, { 'flow.ts': flowOf(body) })
  await p.run(['-q'])
  t.same(
    (await p.cli(['graph', '--json'])).json.states.map(({ name, count }) => [name, count]),
    [
      ['phase1', 1],
      ['phase2', 1],
      ['page-N', 600],
    ],
  )
})

t.test('a step that was reopened and never ran again has a start time', async (t) => {
  const p = project(t, { 'flow.ts': flowOf(`await step('bad', () => Promise.reject(1))`) })
  await p.run()
  writeFiles(p.cwd, { 'flow.ts': flowOf('') })
  await p.cli(['resume'])
  t.match((await p.cli(['show', '--json'])).json.steps, [{ id: 'bad', started_at: /^20/ }])
  t.notMatch((await p.cli(['show', '--otlp'])).stdout, /NaN/)
})

t.test('graph writes no name as a list, a rule or a link of Markdown', async (t) => {
  const p = project(t, {
    'flow.ts': flowOf(`for (const name of ['1. plan', '---', 'www.a.b']) await step(name, () => 1)`),
  })
  await p.run()
  t.match((await p.cli(['graph'])).stdout, /"1#46; plan".*"#45;--".*"www#46;a.b"/s)
})
