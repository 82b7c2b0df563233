import fs from 'node:fs'
import t from 'tap'
import { cli, SMALL_DISK } from '../support/cli.js'
import { modelServer } from '../support/model-server.js'
import { flowOf, project } from '../support/project.js'
import { scratch, until, writeFiles } from '../support/run.js'

t.jobs = 2
const RUN = ['--envelope', 'envelope.json']
const isHeld = ({ id }) => id === 'held'

/** A flow that stays in its second step until there is a file named `go`. */
const holding = (before = '') => ({
  'flow.ts': flowOf(`
    ${before}
    await step('first', () => fs.appendFileSync('ran', 'first '))
    return step('held', async (_, { signal }) => {
      fs.appendFileSync('ran', 'held ')
      while (!fs.existsSync('go')) await wait(10, null, { signal })
      return process.cwd()
    })`),
})

async function crashed(t) {
  const p = project(t, holding())
  const { child, done } = await p.startUntil(RUN, isHeld)
  child.kill('SIGKILL')
  await done
  return p
}

t.test('after kill -9, resume with no flags finishes the newest unfinished run', async (t) => {
  const p = await crashed(t)
  fs.writeFileSync(`${p.cwd}/other.ts`, flowOf('return 1'))
  await p.run(['other.ts'])
  fs.writeFileSync(`${p.cwd}/go`, '')
  t.match(await p.cli(['resume']), { code: 0, json: p.cwd })
  t.equal(p.read('ran'), 'first held held ')
})

t.test('of two resumes at once, one runs and the other is told who holds the run', async (t) => {
  const p = await crashed(t)
  const both = [p.start(['resume']), p.start(['resume'])]
  const refused = await Promise.race(both.map(({ done }) => done))
  const owner = both.find(({ child }) => child.exitCode === null)
  t.match(refused, { code: 2, stderr: `held by process ${owner.child.pid} on ` })
  fs.writeFileSync(`${p.cwd}/go`, '')
  t.equal((await owner.done).code, 0)
  t.equal(p.read('ran'), 'first held held ')
})

for (const [signal, code] of [
  ['SIGINT', 130],
  ['SIGTERM', 143],
  ['SIGHUP', 129],
]) {
  t.test(`${signal} ends the run as interrupted, with exit ${code}, after its onStop handlers`, async (t) => {
    const p = project(t, holding(`onStop('tidy', () => fs.appendFileSync('ran', 'tidy '))`))
    const { child, done } = await p.startUntil([...RUN, '--id', 'mine'], isHeld)
    child.kill(signal)
    t.match(await done, { code, stdout: /^$/, stderr: /interrupted: SIG.*resume mine\n$/s })
    t.match(await p.records('end'), [{ status: 'interrupted', reason: signal }])
    fs.writeFileSync(`${p.cwd}/go`, '')
    t.equal((await p.cli(['resume', 'mi'])).code, 0)
    t.equal(p.read('ran'), 'first held tidy held ')
  })
}

t.test('a second signal exits at once', async (t) => {
  const p = project(t, holding(`onStop('slow', () => wait(1e6), { timeoutSeconds: 1000 })`))
  const { child, done } = await p.startUntil(RUN, isHeld)
  child.kill('SIGINT')
  await until(async () => (await p.records('start')).some(({ name }) => name === 'slow'))
  child.kill('SIGINT')
  t.equal((await done).code, 130)
  t.same(await p.records('end'), [])
})

for (const [what, size] of [
  ['the journal', 20_000],
  ['a large value', 300_000],
]) {
  t.test(`a failed write of ${what} stops the run before any code sees the result`, async (t) => {
    const body = `await step('small', () => fs.appendFileSync('ran', 'small ')); try { await step('big', () => 'x'.repeat(${size})) } finally { fs.appendFileSync('ran', 'seen ') }`
    const p = project(t, { 'flow.ts': flowOf(body) })
    t.match(await p.run([], { wrapper: SMALL_DISK }), {
      code: 1,
      stderr: /cannot write .*: EFBIG.*Free some space.*resume/s,
    })
    t.equal(p.read('ran'), 'small ')
    t.match(p.read('.stepbook/latest/journal.ndjson'), /"id":"small".*\n$/)
    t.equal((await p.cli(['resume'])).code, 0)
    t.equal(p.read('ran'), 'small seen ')
  })
}

t.test('a project that was moved with its runs resumes in its new place', async (t) => {
  const p = await crashed(t)
  const cwd = `${scratch(t)}/moved`
  fs.cpSync(p.cwd, cwd, { recursive: true, verbatimSymlinks: true })
  fs.writeFileSync(`${cwd}/go`, '')
  fs.rmSync(`${p.cwd}/flow.ts`)
  t.match(await cli(['resume'], { cwd }), { code: 0, stderr: /workspace: \.\n/ })
})

t.test('a question exits 4 with its command, and the answer is parsed by its schema', async (t) => {
  const p = project(t, {
    'flow.ts': flowOf(`return Promise.all([ask('a=b', 'Code?', { schema: z.string() }), ask('n', 'Any?')])`),
  })
  t.match(await p.run(['--id', 'q']), { code: 4, stderr: /asks: Code\?\n.*resume q --answer a%3Db=VALUE/ })
  t.match(await p.cli(['resume', '--answer', 'nope=1']), { code: 2, stderr: /Choose from: a%3Db, n/ })
  t.strictSame((await p.cli(['resume', '--answer', 'a%3Db=42', '--answer', 'n=42'])).json, ['42', 42])
})

t.test('a changed step exits 2, and --keep continues', async (t) => {
  const source = (n) => flowOf(`await step('a', ${n}, (n) => n); if (${n} === 1) throw new Error('stop')`)
  const p = project(t, { 'flow.ts': source(1) })
  await p.run()
  fs.writeFileSync(`${p.cwd}/flow.ts`, source(2))
  t.match(await p.cli(['resume']), { code: 2, stderr: /recorded: 1\n +now: +2/ })
  t.equal((await p.cli(['resume', '--keep', 'a'])).code, 0)
})

t.test("resume keeps the run's URL for its own provider, and never gives it another's key", async (t) => {
  const local = await modelServer(t, { protocol: 'chat', reply: () => ({ status: 400 }) })
  const claude = await modelServer(t, { protocol: 'anthropic', reply: [{ text: 'hi' }] })
  const p = project(t, { 'flow.ts': flowOf(`return agent('a', { prompt: 'go' })`) })
  const env = { ...claude.env, ANTHROPIC_BASE_URL: claude.url }
  await p.run(['--model', local.model, '--base-url', local.url], { env })
  await p.cli(['resume'], { env })
  t.equal((await p.cli(['resume', '--model', claude.model], { env })).json, 'hi')
  t.equal(local.requests.length, 2)
  t.notMatch(JSON.stringify(local.requests), claude.env.ANTHROPIC_API_KEY)
})

t.test('a flow that throws on a recorded result is pointed to a fork from that step', async (t) => {
  const judge = `if (!(await step('judge', () => fs.existsSync('good')))) throw new Error('poor')`
  for (const [body, id] of [
    [judge, 'judge'],
    [`await step('outer', async () => { ${judge} })`, 'outer/judge'],
  ]) {
    const p = project(t, { 'flow.ts': flowOf(`await step('first', () => 1); ${body}`) })
    await p.run(['--id', 'r'])
    writeFiles(p.cwd, { good: '' })
    t.match(await p.cli(['resume']), { code: 1, stderr: `fork r --from ${id}\n` })
    t.equal((await p.cli(['fork', 'r', '--from', id])).code, 0)
  }
  const failing = project(t, {
    'flow.ts': flowOf(`await step('first', () => 1); await step('a', () => Promise.reject(new Error('no')))`),
  })
  t.notMatch((await failing.run()).stderr, 'fork', 'a step that failed by itself is simply run again')
})

t.test('--override alone refuses a call to an unknown tool, and is itself refused if there is none', async (t) => {
  const p = project(t, {
    'script.json': [{ calls: [{ name: 'made_up' }] }, { text: 'done' }],
    'flow.ts': flowOf(`await agent('a', { prompt: 'go' }); await ask('sure', 'Sure?')`),
  })
  t.match(await p.run(['--id', 'r', '--model', 'scripted:script.json']), {
    code: 3,
    stderr: /resume r --override REASON/,
  })
  t.match(await p.cli(['resume', '--override', 'a slip']), {
    code: 4,
    stderr: /unknown tool refused at a\/model: a slip/,
  })
  t.match(await p.cli(['resume', '--override', 'again']), { code: 2, stderr: /needs --envelope/ })
})
