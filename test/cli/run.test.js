import { execFileSync } from 'node:child_process'
import fs from 'node:fs'
import t from 'tap'
import { PROTOCOLS } from '../support/agents.js'
import { modelServer } from '../support/model-server.js'
import { needs } from '../support/programs.js'
import { flowOf, project } from '../support/project.js'
import { ROOMY } from '../support/run.js'

t.jobs = 2

t.test('a TypeScript flow needs no install, imports its own files, and has stdout to its result', async (t) => {
  const p = project(t, {
    'flow.ts': flowOf(
      `console.log('chatter'); return step('a', () => [one, two, Three.Value])`,
      `import { one } from './one.js'; import { two } from './two'; enum Three { Value = 3 }`,
    ),
    'one.ts': 'export const one: number = 1',
    'two/index.ts': 'export const two = 2 as const',
  })
  const { code, stdout, stderr } = await p.run()
  t.same([code, stdout], [0, '[1,2,3]\n'])
  t.match(
    stderr,
    /chatter\n→ a\n✓ a .*completed\n {2}spent +rounds 0\/1,000.*\n {2}journal +\.stepbook\/runs\/.*journal.ndjson\n$/s,
  )
  t.notOk(stderr.includes('\x1b'), 'a pipe gets plain lines')
})

t.test('a JavaScript flow loads whatever the package.json beside it says', async (t) => {
  const p = project(t, { 'package.json': { type: 'commonjs' }, 'mine.js': flowOf(`return 'js'`) })
  t.match(await p.run(['mine.js', '-q']), { code: 0, stdout: '"js"\n', stderr: /^$/ })
})

t.test("a failure exits 1 with the user's file and line on top, and the exact command to resume", async (t) => {
  const p = project(t, {
    'flow.ts': flowOf(`return step('a', () => check(fs.existsSync('fixed')))`, `import { check } from './check.ts'`),
    'check.ts':
      'interface Unused {\n  a: 1\n}\nexport function check(ok: boolean) {\n  if (!ok) throw new Error("not yet")\n  return ok\n}',
  })
  const { code, stdout, stderr } = await p.run(['--dir', 'my runs'])
  t.same([code, stdout], [1, ''])
  t.match(stderr, /Error: not yet\n +at check \(.*\/check\.ts:5:/)

  fs.writeFileSync(`${p.cwd}/fixed`, '')
  const [, command] = /resume +(node .*)/.exec(stderr)
  t.equal(execFileSync('sh', ['-c', command], { cwd: p.cwd, encoding: 'utf8', stdio: 'pipe' }), 'true\n')
})

const IMPORTED = flowOf('', `fs.writeFileSync('imported', '')`)

for (const [what, args, files, message] of [
  ['no envelope', [], {}, /without an envelope/],
  ['a missing envelope', ['--envelope', 'nope.json'], {}, /nope.json: no such file/],
  [
    'a bad envelope',
    ['--envelope', 'bad.json'],
    { 'bad.json': { ...ROOMY, max_round: 1 } },
    /bad.json:1:\d+: unknown key/,
  ],
  ['an unknown flag', ['--envelope', 'envelope.json', '--modle', 'x'], {}, /modle/],
  ['a flag given twice', ['--envelope', 'envelope.json', '--envelope', 'x'], {}, /--envelope is given more than once/],
  ['a misspelt command', ['resum'], {}, /"resum" is neither a command/],
  ['input that is not JSON', ['--envelope', 'envelope.json', '--input', '{a:1}'], {}, /--input:1:2/],
  ['a file as input, with no @', ['--envelope', 'envelope.json', '--input', 'in.json'], { 'in.json': {} }, /@in.json/],
  ['the command "run"', ['run', 'flow.ts', '--envelope', 'envelope.json'], {}, /Leave out "run"/],
  ['nothing to resume', ['resume'], {}, /no unfinished run/],
]) {
  t.test(`${what} exits 2 before the flow is imported`, async (t) => {
    const p = project(t, { 'flow.ts': IMPORTED, ...files })
    t.match(await p.cli(args), { code: 2, stdout: /^$/, stderr: message })
    t.notOk(p.has('imported') || p.has('.stepbook'))
  })
}

t.test('a missing key exits 2 before the flow runs', async (t) => {
  const p = project(t, { 'flow.ts': flowOf(`fs.writeFileSync('ran', '')`) })
  const result = await p.run(['--model', 'anthropic:x', '--base-url', 'http://127.0.0.1:1'])
  t.match(result, { code: 2, stdout: /^$/, stderr: /ANTHROPIC_API_KEY/ })
  t.notOk(p.has('ran') || p.has('.stepbook'))
})

for (const [what, source, message] of [
  ['does not parse', 'export default async () => {\n  const = 1\n}', /flow\.ts.*\(2:9\)/],
  ['exports no function', 'export const flow = 1', /export default async function/],
]) {
  t.test(`a flow that ${what} exits 2`, async (t) => {
    t.match(await project(t, { 'flow.ts': source }).run(), { code: 2, stderr: message })
  })
}

t.test('--set is parsed by the schema, over --input, and a wrong key or value is refused', async (t) => {
  const schema = `export const input = z.object({ id: z.string(), n: z.int().default(1), deep: z.object({ on: z.boolean() }).optional() })`
  const p = project(t, {
    'flow.ts': flowOf('return input', schema),
    'in.json': '\uFEFF{"id": "x", "n": 5, "extra": 1}\r\n',
  })
  const { json, stderr } = await p.run(['--input', '@in.json', '--set', 'id=007', '--set', 'deep.on=yes'])
  t.strictSame(json, { id: '007', n: 5, deep: { on: true } })
  t.match(stderr, /warning: .* drops extra/)
  t.match(await p.run(['--set', 'idd=1']), { code: 2, stderr: /Did you mean "id"/ })
  t.match(await p.run(['--set', 'id=1', '--set', 'n=1.5']), { code: 2, stderr: /n: .*expected int/ })
})

t.test('with no schema, a value is JSON if it parses and text if not', async (t) => {
  const { json } = await project(t, { 'flow.ts': flowOf('return input') }).run(['--set', 'a=[1]', '--set', 'b=x=y'])
  t.strictSame(json, { a: [1], b: 'x=y' })
})

t.test('-v shows values and streamed text, and no text can send an escape code', async (t) => {
  const p = project(t, {
    'flow.ts': flowOf(`await agent('a\\x1b[2J', { prompt: 'hi' })`),
    's.json': [{ text: 'red \x1b[31m' }],
  })
  const { stderr } = await p.run(['-v', '--model', 'scripted:s.json'])
  t.match(stderr, /says:\nred \\u001b\[31m\n.* · scripted\n +input {"prompt":"hi"}/)
  t.notOk(stderr.includes('\x1b'))
})

for (const [what, body, expected] of [
  [
    'an error thrown in a timer fails the run',
    `setTimeout(() => { throw new Error('stray') }); await step('a', () => wait(500))`,
    { code: 1, stderr: /Error: stray/ },
  ],
  [
    'a promise that nothing will settle fails the run',
    'await new Promise(() => {})',
    { code: 1, stderr: /nothing will ever settle/ },
  ],
  [
    'a branch may get its handler late',
    `const p = (async () => step('a', () => Promise.reject(1)))(); await wait(50); await p.catch(() => {})`,
    { code: 0, stderr: /^[^!]*$/ },
  ],
  [
    'a rejection that nothing handles is a warning',
    `Promise.reject(new Error('lost')); await wait(20)`,
    { code: 0, stderr: /warning: .*lost/ },
  ],
  [
    'an exit listener that throws does not hold the process',
    `process.on('exit', () => { throw new Error('late') })`,
    { stdout: 'null\n', stderr: /late/ },
  ],
  [
    'process.exit in a step is no success',
    `await step('a', () => process.exit(0))`,
    { code: 1, stderr: /exited in the middle.*resume/s },
  ],
  [
    "an error thrown in place of a step's names that step",
    `await step('a', () => Promise.reject(1)).catch(() => Promise.reject(2))`,
    { code: 1, stderr: /--retry a\n/ },
  ],
  [
    'a step whose await was forgotten is named',
    `await step('a', () => void step('save', (_, { signal }) => wait(1e6, 0, { signal })))`,
    { code: 0, stderr: /cut off +a\/save: the flow returned without waiting/ },
  ],
  ['a timer left running does not hold the process', 'setInterval(() => {}, 1000)', { code: 0, stdout: 'null\n' }],
]) {
  t.test(what, async (t) => t.match(await project(t, { 'flow.ts': flowOf(body) }).run(), expected))
}

const SAMPLE_ENVELOPE = {
  max_rounds: 4,
  max_tool_calls: 6,
  max_input_tokens: 8000,
  max_output_tokens: 2000,
  on_breach: 'abort',
  allowed_tools: ['repo.search', 'repo.read'],
  forbidden_tools: ['shell.exec', 'net.fetch'],
}
const search = { name: 'repo_search', input: { pattern: 'nothing' } }

for (const [index, [reason, turn]] of [
  ['round cap', { calls: [search] }],
  ['tool cap', { calls: [search, search, search, search] }],
  ['input cap', { calls: [{ name: 'repo_read', input: { path: 'long.txt' } }] }],
  ['output cap', { calls: [search], usage: { output: 500 } }],
  ['forbidden tool: shell.exec', { calls: [{ name: 'shell_exec' }] }],
  ['unnamed tool: repo_write', { calls: [{ name: 'repo_write' }] }],
].entries()) {
  t.test(`a server that asks for tools forever is stopped by ${reason}, inside every cap`, async (t) => {
    const server = await modelServer(t, { protocol: PROTOCOLS[index % 3], reply: () => turn })
    const p = project(t, {
      'envelope.json': SAMPLE_ENVELOPE,
      'flow.ts': flowOf(
        `for (;;) await agent('a', { prompt: 'go', tools: [repo.search, repo.read] }).catch(() => {})`,
        `import { repo } from 'stepbook/tools'`,
      ),
      'long.txt': 'a line of some words\n'.repeat(400),
    })
    const { code, stderr } = await p.run(['--model', server.model, '--base-url', server.url], { env: server.env })
    t.equal(code, 3)
    t.match(stderr, `aborted: ${reason}`)
    t.match(stderr, /resume \S+ --envelope envelope.json --override REASON/)
    t.ok((await p.records('end'))[0].reason.startsWith(reason))
    const { rounds, toolCalls, inputTokens, outputTokens } = server.tally
    t.ok(rounds > 0 && rounds <= 4 && toolCalls <= 6 && inputTokens <= 8000 && outputTokens <= 2000)
  })
}

t.test('an answer that was rejected shows in the progress', async (t) => {
  const p = project(t, {
    'flow.ts': flowOf(`return agent('a', { prompt: 'hi', output: z.int() })`),
    's.json': [{ text: '"one"' }, { text: '1' }],
  })
  t.match(
    (await p.run(['--model', 'scripted:s.json'])).stderr,
    /a\/model#2 .*told: Your answer does not fit the schema/,
  )
})

t.test('a long list takes a line for each item, and for what fails inside one', async (t) => {
  const item = `(n) => step('inner', () => (n === 17 ? Promise.reject(new Error('bad')) : n)).catch(() => -1)`
  const p = project(t, { 'flow.ts': flowOf(`await stepbook.mapSteps('list', [...Array(30).keys()], ${item})`) })
  const { stderr } = await p.run()
  t.same([stderr.match(/^✓ list\/\d+ /gm).length, stderr.match(/^[✓✗] \S+inner/gm)], [30, ['✗ list/17/inner']])
  t.same((await p.cli(['show'])).stdout.match(/. inner/g), ['✗ inner'])
})

t.test('jq reads every journal, whatever its values', needs('jq'), async (t) => {
  const deep = `Array.from({ length: 300 }).reduce((inner) => new Map([[1, { inner }]]), 1)`
  const p = project(t, {
    'flow.ts': flowOf(`await step('half', '😀'.slice(0, 1), () => ${deep}); await step('sum', [1, 2], () => 3)`),
  })
  await p.run()
  const lines = execFileSync('jq', ['-c', 'select(.type=="step") | {id, input, output}', p.journal], {
    encoding: 'utf8',
  })
  t.equal(lines.trim().split('\n')[1], '{"id":"sum","input":[1,2],"output":3}')
})
