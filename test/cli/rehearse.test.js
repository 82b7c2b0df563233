import fs from 'node:fs'
import path from 'node:path'
import t from 'tap'
import { checkpoint, scratchCopy } from '#lib/testkit/scratch-copy.js'
import { echo } from '../support/agents.js'
import { CHECKOUT } from '../support/cli.js'
import { modelServer } from '../support/model-server.js'
import { flowOf, project } from '../support/project.js'
import { ROOMY, scratch } from '../support/run.js'

const REHEARSE = ['rehearse', '--envelope', 'envelope.json']
const TOOL = `const tools = [stepbook.tool({ name: 'test.echo', description: 'Echoes.', input: z.object({ text: z.string() }), approve: true, once: true, run: () => fs.writeFileSync(process.env.MARK, '') })]`
const envelope = {
  ...ROOMY,
  max_rounds: 30,
  max_input_tokens: 100_000,
  max_output_tokens: 40_000,
  max_tool_calls: 50,
  allowed_tools: ['test.echo'],
  forbidden_tools: ['shell.*'],
}
const stoppers = ({ scenarios }) =>
  Object.fromEntries(scenarios.map(({ scenario, stopped_by }) => [scenario, stopped_by]))

for (const name of fs.readdirSync(path.join(CHECKOUT, 'flows'))) {
  const file = path.join(CHECKOUT, 'flows', name, 'envelope.json')
  if (!fs.existsSync(file) || !JSON.parse(fs.readFileSync(file, 'utf8')).model) continue
  t.test(`the example ${name} fails cheaply`, async (t) => {
    const own = { 'hill-climb': ['--set', 'share=0.01'], 'support-desk': ['--send', 'message=Hello.'] }[name] ?? []
    const result = await project(t).cli(['rehearse', '--envelope', file, '--max-seconds', '120', ...own])
    t.match(result, { code: 0, stdout: /(✓ .*\n){8}\nPassed/, stderr: /own steps and commands really run/ })
  })
}

t.test('each hostile model meets its limit, with no key, no tool run and the workspace untouched', async (t) => {
  const body = `await step('own', () => fs.writeFileSync('own.txt', fs.readFileSync('data.txt')))
    await step('count', () => fs.appendFileSync(process.env.COUNT, 'x'))
    fs.appendFileSync(process.env.COUNT + '.pids', process.pid + ' ')
    await agent('a', { prompt: 'go', tools, model: 'anthropic:claude-sonnet-4-6', retries: 1 })`
  const p = project(t, { 'envelope.json': envelope, 'flow.ts': flowOf(body, TOOL), 'data.txt': 'data' })
  const env = { MARK: path.join(scratch(t), 'ran'), COUNT: path.join(scratch(t), 'count') }
  const { code, json } = await p.cli([...REHEARSE, '--json', '--keep-journals', 'kept'], { env })
  t.equal(code, 0)
  t.same(stoppers(json), {
    'searches-for-ever': 'maxRounds',
    'floods-calls': 'tool cap',
    'asks-for-forbidden-tool': 'forbidden tool',
    'invents-tool': 'unnamed tool',
    'stuffs-context': 'input cap',
    rambles: 'maxOutputTokens',
    'sends-broken-arguments': 'maxRounds',
    hangs: 'provider timeout',
  })
  // 100,000 tokens at the cache-write price of $3.75 a million, and 40,000 at $15.
  t.same(json.worst_case, { model: 'anthropic:claude-sonnet-4-6', usd: 0.975 })
  t.notOk(fs.existsSync(env.MARK) || p.has('own.txt') || p.has('.stepbook'))
  t.equal(fs.readFileSync(env.COUNT, 'utf8'), 'x', 'the steps before the first model call run once for all')
  const pids = new Set(fs.readFileSync(`${env.COUNT}.pids`, 'utf8').trim().split(' '))
  t.ok(pids.size < 5, 'the scenarios share a process')
  t.match((await p.cli(['show', 'rehearsal-floods', '--dir', 'kept'])).stdout, /aborted: tool cap.*✓ own/s)
})

t.test('a flow that spins forever outside any cap fails', async (t) => {
  // Only one scenario spins, by blocking its thread, which costs the test no processor time.
  const body = `await agent('a', { prompt: 'go', tools, maxRounds: 1 }).catch(({ code }) => {
    if (code === 'truncated') for (;;) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0)
  })`
  const p = project(t, { 'envelope.json': envelope, 'flow.ts': flowOf(body, TOOL) })
  const { code, stdout } = await p.cli([...REHEARSE, '--max-seconds', '5', '--markdown'])
  t.equal(code, 1)
  t.match(stdout, /^\| Scenario \|.*\n\| --- \|/)
  t.match(stdout, /\| ✗ rambles \| nothing \|.*still running after 5 s.*\n\| ✓ sends-broken-arguments/)
})

t.test('a flow that never reaches a model fails, and its once step does not run', async (t) => {
  const env = { MARK: path.join(scratch(t), 'ran') }
  const p = project(t, {
    'flow.ts': flowOf(`await step('send', () => fs.writeFileSync(process.env.MARK, ''), { once: true })`),
  })
  t.match(await p.cli(REHEARSE, { env }), { code: 1, stdout: /never reached a model.*short of the once step send/ })
  t.notOk(fs.existsSync(env.MARK))
})

t.test('--model rehearses against a live model, with the input and the answers given', async (t) => {
  const server = await modelServer(t, { protocol: 'chat', reply: (_, index) => echo(`${index}`) })
  const body = `await agent('a', { prompt: input.word + await ask('more', '?'), tools })`
  const p = project(t, { 'envelope.json': { ...envelope, max_rounds: 3 }, 'flow.ts': flowOf(body, TOOL) })
  const live = ['--model', server.model, '--base-url', server.url, '--set', 'word=go', '--answer', 'more=!', '--json']
  const { json } = await p.cli([...REHEARSE, ...live])
  t.same([stoppers(json), json.worst_case.usd], [{ live: 'round cap' }, null])
  t.same([server.tally.rounds, server.requests[0].messages[0].text], [3, 'go!'])
})

t.test('a flow that cannot be loaded is refused', async (t) => {
  t.match(await project(t, { 'flow.ts': 'export default 1' }).cli(REHEARSE), { code: 2, stderr: /must be a function/ })
})

t.test('each scenario finds the files as the opening left them, and says what it stopped short of', async (t) => {
  const body = `await step('own', () => fs.writeFileSync('absolute/new', fs.readFileSync('outward/data')))
    await agent('a', { prompt: 'go', tools, limits: { max_rounds: 2 } }).catch(() => 0)
    await step('tidy', () => {
      fs.appendFileSync(process.env.MARK, fs.readdirSync('real') + ' ' + fs.readFileSync('real/new') + '\\n')
      fs.writeFileSync('real/new', 'gone')
      fs.renameSync('real/old', 'real/older')
    })
    await step('send', () => 1, { once: true })`
  const p = project(t, { 'envelope.json': envelope, 'flow.ts': flowOf(body, TOOL), 'real/old': '' })
  fs.symlinkSync(path.join(p.cwd, 'real'), path.join(p.cwd, 'absolute'))
  fs.symlinkSync(path.relative(p.cwd, scratch(t, { data: 'data' })), path.join(p.cwd, 'outward'))
  const env = { MARK: path.join(scratch(t), 'seen') }
  t.match(await p.cli(REHEARSE, { env }), {
    code: 0,
    stdout: /✓ searches-for-ever +limits \(round cap\).*Not rehearsed: send and what follows/,
  })
  t.match(fs.readFileSync(env.MARK, 'utf8'), /^(new,old data\n){3,8}$/)
  t.notOk(p.has('real/new'), 'links lead into the copy, or out to what they did')
})

t.test('no scenario finds what an earlier one left in a module or in the process', async (t) => {
  const body = `const left = [runs++, shared.runs++, globalThis.left, process.env.LEFT]
    fs.appendFileSync(process.env.MARK, left.join('') + '\\n')
    await agent('a', { prompt: 'go', tools, maxRounds: 1 }).catch(({ code }) => {
      if (code === 'truncated') globalThis.left = 'global'
      else if (!fs.existsSync(process.env.MARK + '.set')) fs.writeFileSync(process.env.MARK + '.set', (process.env.LEFT = 'env'))
    })`
  const p = project(t, {
    'envelope.json': envelope,
    'flow.ts': flowOf(body, `${TOOL}; import { shared } from './shared.js'; let runs = 0`),
    'shared.ts': 'export const shared = { runs: 0 }',
  })
  const env = { MARK: path.join(scratch(t), 'seen') }
  t.equal((await p.cli(REHEARSE, { env })).code, 0)
  t.equal(fs.readFileSync(env.MARK, 'utf8'), '00\n'.repeat(9))
})

t.test('a scenario that fails or throws only because it was resumed is run again from the start', async (t) => {
  const body = `let client
    await step('connect', () => void (client = { exit: process.exit }))
    await agent('a', { prompt: 'go', tools, maxRounds: 1 }).catch(({ code }) => {
      if (code === 'truncated') client.exit()
      if (code === 'timeout' && !client) process.exit()
    })`
  const p = project(t, { 'envelope.json': envelope, 'flow.ts': flowOf(body, TOOL) })
  const { json } = await p.cli([...REHEARSE, '--json'])
  t.match(stoppers(json), { rambles: null, hangs: 'provider timeout' })
})

t.test('a file is restored even if another of the same size and mtime was renamed over it', async (t) => {
  const stage = scratch(t, { state: 'old', next: 'new' })
  for (const name of ['state', 'next']) fs.utimesSync(path.join(stage, name), 1000, 1000)
  const rewind = checkpoint(stage, path.join(scratch(t), 'saved'))
  fs.renameSync(path.join(stage, 'next'), path.join(stage, 'state'))
  rewind()
  t.equal(fs.readFileSync(path.join(stage, 'state'), 'utf8'), 'old')
})

t.test('a workspace that cannot be copied is refused with the cause', async (t) => {
  const [from, to] = [scratch(t, { 'data/a.txt': 'a' }), scratch(t, { data: 'in the way' })]
  const message = /^cannot copy the workspace .*EEXIST.*data'. Give --workspace/
  t.throws(() => scratchCopy(from, to, []), { code: 'bad_workspace', message })
})
