import fs from 'node:fs'
import path from 'node:path'
import { listRuns, readJournal } from 'stepbook'
import t from 'tap'
import { flowOf, project } from '../support/project.js'
import { until } from '../support/run.js'

t.jobs = 3
const statusIn = async (p, id) =>
  (await listRuns({ dir: path.join(p.cwd, '.stepbook') })).find((run) => run.id === id)?.status

t.test('a run is parked, sent to, answered and finished by a worker, all from the command line', async (t) => {
  const p = project(t, {
    'flow.js': flowOf(`return [
      await stepbook.receive('code', { schema: z.string(), timeoutSeconds: 3 * 86400 }),
      await stepbook.receive('order'),
      await ask('sure', 'Sure?', { schema: z.boolean() }),
    ]`),
  })
  const parked = await p.run(['flow.js', '--id', 'chat', '--park', '--tag', 'customer=a=b'])
  t.match(parked, { code: 4, stderr: /wakes +\S+, in 3 d\n +send .* send chat code=VALUE\n +worker/ })
  t.match((await p.cli(['ls', '--status', 'waiting', '--tag', 'customer=a=b'])).stdout, /chat .* code \(in 3 d\)/)
  t.match(await p.cli(['ls', '--tag', 'customer=c']), { stdout: '', stderr: /no such runs/ })
  t.match((await p.cli(['show', 'chat'])).stdout, /tag +customer=a=b[^]*wakes/)

  t.match(await p.cli(['send', 'ch', 'code=007', '--key', 'k']), { code: 0, stderr: /A worker continues it/ })
  await p.cli(['send', 'chat', 'order={"id":7}'])
  t.match(await p.cli(['send', 'chat', 'order']), { code: 2, stderr: /NAME=VALUE/ })
  const worker = p.start(['worker'])
  await until(() => /needed at sure/.test(worker.output.stderr))
  t.match(await p.cli(['answer', 'chat', 'sure=perhaps']), { code: 2, stderr: /refused/ })
  await p.cli(['answer', 'chat', 'sure=yes'])
  await until(() => /chat completed/.test(worker.output.stderr))
  t.strictSame((await p.records('end')).at(-1).output, ['007', { id: 7 }, true])
  t.match(await p.cli(['send', 'chat', 'order=1']), { code: 2, stderr: /is completed/ })
  worker.child.kill('SIGTERM')
  t.match(await worker.done, { code: 0 })
})

t.test('cancel runs the handlers of a parked run and of a live one, and ends one whose flow is gone', async (t) => {
  const flow = flowOf(`onStop('clean', ({ runId }) => fs.writeFileSync(runId, '')); await stepbook.receive('m')`)
  const p = project(t, { 'flow.js': flow, 'gone.js': flow })
  await p.run(['flow.js', '--id', 'parked', '--park'])
  await p.run(['gone.js', '--id', 'gone', '--park'])
  fs.rmSync(path.join(p.cwd, 'gone.js'))
  const live = p.start(['flow.js', '--envelope', 'envelope.json', '--id', 'live'])
  await until(() => /→ m/.test(live.output.stderr))
  for (const id of ['parked', 'live', 'gone']) t.match(await p.cli(['cancel', id]), { code: 0, stderr: /cancelled/ })
  t.match(await live.done, { code: 5 })
  t.strictSame(['parked', 'live', 'gone'].map(p.has), [true, true, false])
  t.match((await p.cli(['show', 'gone'])).stdout, /handlers were not run/)
  t.match(await p.cli(['resume']), { code: 2, stderr: /no unfinished run/ })
})

t.test(
  "a worker takes over a run whose process is killed, and one flow's stray error fails only that run",
  async (t) => {
    const p = project(t, {
      'flow.js': flowOf(`await step('slow', () => fs.existsSync('quick') || wait(600_000))`),
      'stray.js': flowOf(`await step('a', () => new Promise(() => setTimeout(() => { throw new Error('stray') })))`),
    })
    const worker = p.start(['worker'])
    await until(() => p.has('.stepbook/.queue'))
    t.match(await p.run(['stray.js', '--id', 'stray', '--enqueue']), { code: 0, stdout: 'stray\n' })
    await until(() => /stray failed/.test(worker.output.stderr))
    const first = p.start(['flow.js', '--envelope', 'envelope.json', '--id', 'killed'])
    await until(() => /→ slow/.test(first.output.stderr))
    await until(async () => (await p.records('start')).some(({ id }) => id === 'slow'))
    fs.writeFileSync(path.join(p.cwd, 'quick'), '')
    first.child.kill('SIGKILL')
    await until(async () => (await statusIn(p, 'killed')) === 'completed')
    t.match(await p.records('warn'), [{ code: 'crashed' }])
  },
)

for (const [where, body] of Object.entries({
  'in a step': `await step('poison', () => process.kill(process.pid, 'SIGKILL'))`,
  'in its replay': `if (fs.existsSync('armed')) process.kill(process.pid, 'SIGKILL'); await step('a', () => 1); await stepbook.sleep('nap', 0.5)`,
})) {
  t.test(`a run that kills its worker ${where} backs off, and is then left with the reason`, async (t) => {
    const p = project(t, { 'flow.js': flowOf(body) })
    await p.run(['flow.js', '--id', 'poison', where === 'in a step' ? '--enqueue' : '--park'])
    fs.writeFileSync(path.join(p.cwd, 'armed'), '')
    let deaths = 0
    for (let worker; (await statusIn(p, 'poison')) !== 'failed'; deaths += Number(worker.child.signalCode !== null)) {
      worker = p.start(['worker'])
      await until(() => worker.child.signalCode !== null || /failed/.test(worker.output.stderr))
    }
    const records = await readJournal(p.journal)
    t.equal(deaths, 5)
    t.match(records.at(-1), { status: 'failed', reason: /died 5 times/ })
    const fourth = records.findLast(({ code }) => code === 'crashed')
    t.ok(Date.parse(records.at(-1).at) - Date.parse(fourth.at) >= 2000, 'the last resume waited')
  })
}
