// Each action starts a process, so those that the page's own test takes are not taken again here.
import fs from 'node:fs'
import path from 'node:path'
import t from 'tap'
import { exportRun } from '#lib/viewer/export.js'
import { serve } from '#lib/viewer/server.js'
import { isRunning } from '../support/processes.js'
import { flowOf } from '../support/project.js'
import { ROOMY, until, writeFiles } from '../support/run.js'
import { servedProject } from '../support/viewer.js'

const GREET = flowOf(`console.log('greeting')
  const name = await step('name', input.name, (name) => name)
  return [name, await ask('code', 'Which code?', { schema: z.string().length(3) })]`)
const files = {
  'flows/greet/envelope.json': ROOMY,
  'flows/greet/flow.ts': GREET,
  'flows/hold/envelope.json': ROOMY,
  'flows/hold/flow.ts': flowOf(`await step('hold', async (_, { signal }) => {
    while (!fs.existsSync('go')) await wait(20, null, { signal })
  })`),
  'flows/tight/envelope.json': { ...ROOMY, max_steps: 1 },
  'flows/tight/flow.ts': flowOf(`for (const name of ['a', 'b']) await step(name, () => name)`),
  'flows/broken/envelope.json': ROOMY,
  'flows/broken/flow.ts': 'process.exit(7)',
}
const { viewer, server, pidOf, ...p } = await servedProject(t, files, ['--flows', 'flows'])
const launch = (name, input) => viewer.post('/api/runs', { flow: `${name}/envelope.json`, input })

t.test('a flow that exits does not take the server with it, and leaves no run behind', async (t) => {
  t.match((await viewer.read('/api/flow?name=broken/envelope.json')).error.message, /ended its process/)
  t.match((await launch('broken')).body.error, { code: 'not_started', message: /exit code 7/ })
  t.strictSame(fs.readdirSync(p.runs), [])
})

t.test('a run is launched and answered, and a refusal says why', async (t) => {
  const { status, body } = await launch('greet', { name: '--help' })
  const { id } = body
  t.equal(status, 201)
  t.hasStrict((await viewer.reaches(id, 'waiting')).questions, [{ id: 'code', message: 'Which code?' }])
  t.match(p.read(`.stepbook/runs/${id}/printed.log`), /^greeting\n/)
  await until(() => pidOf(id) === undefined)

  const answer = (code) => viewer.post(`/api/runs/${id}/resume`, { answers: { code } })
  t.match(await answer('7'), { status: 409, body: { error: { code: 'refused', message: /3 characters/ } } })
  writeFiles(p.cwd, { 'flows/greet/flow.ts': GREET.replace('input.name,', '"changed",') })
  t.match(await answer('007'), { status: 409, body: { error: { code: 'refused', message: /--keep/ } } })
  writeFiles(p.cwd, { 'flows/greet/flow.ts': GREET })
  t.equal((await answer('007')).status, 200)
  await viewer.reaches(id, 'completed')
  t.strictSame((await viewer.step(id, '')).output.value, ['--help', '007'])

  t.match((await viewer.post(`/api/runs/${id}/fork`, { from: 'absent' })).body.error.message, /is not a step of run/)
  t.strictSame(fs.readdirSync(p.runs), [id])
})

t.test('an override does not lift a breach while the envelope is unchanged', async (t) => {
  const { id } = (await launch('tight')).body
  await viewer.reaches(id, 'aborted')
  await until(() => pidOf(id) === undefined)
  const journal = p.read(`.stepbook/runs/${id}/journal.ndjson`)
  t.match(await viewer.post(`/api/runs/${id}/resume`, { override: 'it must go on' }), {
    status: 409,
    body: { error: { message: /the same as before, so raise a cap/ } },
  })
  t.equal(p.read(`.stepbook/runs/${id}/journal.ndjson`), journal)
})

t.test('bad flags are refused', async (t) => {
  t.match(await p.cli(['serve', '--port', 'http']), { code: 2, stderr: /--port is "http"/ })
  await t.rejects(serve({ dir: p.cwd, flows: path.join(p.cwd, 'absent'), port: 0 }), /absent is not a folder/)
  await t.rejects(exportRun(p.journal, {}, path.join(p.cwd, 'absent/run.html')), /cannot write .*absent\/run.html/)
})

t.test('a run that is going is not resumed twice, and outlives the server', async (t) => {
  const { id } = (await launch('hold')).body
  await viewer.reaches(id, 'running', ({ step }) => step === 'hold')
  t.match((await viewer.post(`/api/runs/${id}/resume`)).body.error.message, /is held by process/)

  await viewer.watch(t, id)
  server.child.kill('SIGINT')
  t.match(await server.done, { code: 0, stdout: /^http:\S+\n$/ })
  t.ok(isRunning(pidOf(id)))
  writeFiles(p.cwd, { go: '' })
  await until(() => pidOf(id) === undefined)
  t.equal((await p.records('end')).at(-1).status, 'completed')
})
