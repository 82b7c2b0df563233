import fs from 'node:fs'
import path from 'node:path'
import { setTimeout as wait } from 'node:timers/promises'
import { agent, readJournal, step } from 'stepbook'
import { testFlow } from 'stepbook/testkit'
import t from 'tap'
import { listBudgets } from '#lib/inspect/index.js'
import { served } from '../support/agents.js'
import { modelServer } from '../support/model-server.js'
import { flowOf, project } from '../support/project.js'
import { harness, ROOMY, until } from '../support/run.js'
import { sleep } from 'stepbook'

t.jobs = 4
const budgeted = (max_usd, more) => ({ shared_budget: { name: 'team/a', max_usd, ...more } })
const buy = (usd, charged = usd) =>
  step('buy', (_, { charge }) => wait(30).then(() => charge({ usd: charged })), { reserve: { usd } })
const ledgerIn = (dir, period = 'all') => path.join(dir, 'shared-budgets', 'team%2Fa', `${period}.ndjson`)
const linesOf = (file) => fs.readFileSync(file, 'utf8').trimEnd().split('\n').map(JSON.parse)

t.test('runs in several processes stay inside one budget together, by the tally of the model server', async (t) => {
  const server = await modelServer(t, { protocol: 'chat', reply: () => ({ text: 'word '.repeat(50) }) })
  const prices = { [server.model]: { input: 100, output: 1000 } }
  const p = project(t, {
    'envelope.json': { ...ROOMY, ...budgeted(1), prices },
    'flow.js': flowOf(`for (;;) await agent('a', { prompt: 'Go.', maxOutputTokens: 200 })`),
  })
  const args = ['flow.js', '--model', server.model, '--base-url', server.url]
  const results = await Promise.all([1, 2, 3, 4].map(() => p.run(args, { env: server.env })))
  for (const result of results) t.match(result, { code: 3, stderr: /aborted: shared budget "team\/a"/ })

  const { json: runs } = await p.cli(['ls', '--json'])
  const spent = runs.reduce((sum, { spend }) => sum + spend.usd, 0)
  t.ok(spent > 0.8 && spent <= 1, `${spent} was spent`)
  t.equal(
    server.requests.length,
    runs.reduce((sum, { spend }) => sum + spend.rounds, 0),
  )
  const [budget] = (await p.cli(['ls', '--budgets', '--json'])).json
  t.ok(Math.abs(budget.spent_usd - spent) < 1e-9 && budget.reserved_usd === 0)
  t.match((await p.cli(['ls'])).stdout, /SHARED BUDGET .*\nteam\/a +all +\$0\.\d+ +\$1\.00/)
})

t.test('a call waits for room that others only hold, and the budget is a journal of all of it', async (t) => {
  const h = harness(t, { envelope: budgeted(1) })
  const results = await Promise.all(['a', 'b', 'c', 'd'].map((id) => h.run(() => buy(0.6, 0.2), { id })))
  t.strictSame(results.map(({ status }) => status).sort(), ['aborted', 'completed', 'completed', 'completed'])
  const lines = linesOf(ledgerIn(h.dir))
  t.match(lines[0], { seq: 1, type: 'reserve', step: 'buy', reserved_usd: 0.6, max_usd: 1 })
  t.match(lines.at(-1), { seq: lines.length, total_spent_usd: 0.6, total_reserved_usd: 0 })
  t.ok(lines.every((line) => line.total_spent_usd + line.total_reserved_usd <= 1 + 1e-9))
})

t.test("a crashed call's reservation is kept, and is not waited for", async (t) => {
  const p = project(t, {
    'envelope.json': { ...ROOMY, ...budgeted(1) },
    'flow.js': flowOf(`await step('buy', () => wait(input.ms), { reserve: { usd: input.usd } })`),
  })
  const args = (usd, ms) => ['flow.js', '--envelope', 'envelope.json', '--input', JSON.stringify({ usd, ms })]
  const { child, done } = await p.startUntil(args(0.7, 600_000), ({ id }) => id === 'buy')
  const waiting = p.start([...args(0.4, 0), '--id', 'second'])
  await until(() => p.has('.stepbook/runs/second/journal.ndjson'))
  child.kill('SIGKILL')
  await done
  t.match(await waiting.done, { code: 3, stderr: /shared budget "team\/a": 0.7 spent and 0.4 more needed/ })

  fs.appendFileSync(ledgerIn(path.join(p.cwd, '.stepbook')), '{"seq":2,"type":"res')
  t.match(await p.cli(args(0.3, 0)), { code: 0 })
  t.match(await listBudgets({ dir: path.join(p.cwd, '.stepbook') }), [
    { spent_usd: 0.3, reserved_usd: 0.7, left_usd: 0 },
  ])
})

t.test('a charge with no reservation counts, and a run that spends nothing is not stopped', async (t) => {
  const h = harness(t, { envelope: budgeted(1) })
  const charge = () => step('pay', (_, context) => context.charge({ usd: 0.6 }))
  t.match(await h.run(charge, { id: 'a' }), { status: 'completed' })
  t.match(await h.run(charge, { id: 'b' }), { status: 'aborted', reason: /^shared budget/ })
  t.match(await h.run(() => step('free', () => 1), { id: 'c' }), { status: 'completed' })
})

t.test('each day has its own ceiling, and a run that one stopped resumes under the same envelope', async (t) => {
  const envelope = budgeted(1, { per: 'day' })
  const daily = async () => {
    for (let day = 0; day < 3; day++) await buy(0.8).then(() => sleep('night', 86_400))
  }
  t.match(await testFlow(daily, { envelope, skipWaits: true }), { status: 'completed' })

  const h = harness(t, { envelope })
  const twice = () => buy(0.8).then(() => buy(0.8))
  t.match(await h.run(twice), { status: 'aborted' })
  t.match(await h.resume(twice), { status: 'aborted', reason: /^shared budget/ })
  const [today] = fs.readdirSync(path.dirname(ledgerIn(h.dir)))
  fs.renameSync(ledgerIn(h.dir, today.slice(0, 10)), ledgerIn(h.dir, '2020-01-01'))
  t.match(await h.resume(twice), { status: 'completed' })
})

t.test('it needs a price and a valid key, and a release that would ignore it refuses the run', async (t) => {
  const h = await served(t, () => ({ text: 'Hi.' }), {
    protocol: 'chat',
    envelope: budgeted(1),
    config: { name: 'openai:unheard-of', apiKey: 'key' },
  })
  await t.rejects(
    h.run(() => agent('a', { prompt: 'Go.' })),
    { code: 'unknown_price' },
  )
  await t.rejects(
    harness(t, { envelope: budgeted(1, { per: 'week' }) }).run(() => 1),
    { code: 'bad_envelope' },
  )

  const [shared, plain] = [harness(t, { envelope: budgeted(1) }), harness(t)]
  for (const each of [shared, plain]) await each.run(() => 1)
  t.strictSame([(await readJournal(shared.folder))[0].v, (await readJournal(plain.folder))[0].v], [1.1, 1])
})
