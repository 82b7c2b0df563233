import fs from 'node:fs'
import t from 'tap'
import { isRunning } from '../support/processes.js'
import { flowOf } from '../support/project.js'
import { ROOMY, until, writeFiles } from '../support/run.js'
import { servedProject } from '../support/viewer.js'

const GREET = flowOf(
  `console.log('greeting')
  const name = await step('name', input.name, (name) => name)
  return [name, await ask('code', 'Which code?', { schema: z.string().length(3) })]`,
  `export const input = z.object({ name: z.string().describe('Who') })`,
)
const files = {
  'flows/greet/envelope.json': ROOMY,
  'flows/greet/flow.ts': GREET,
  'flows/hold/envelope.json': ROOMY,
  'flows/hold/flow.ts': flowOf(`await step('hold', async (_, { signal }) => {
    while (!fs.existsSync('go')) await wait(20, null, { signal })
  })`),
  'flows/tight/envelope.json': { ...ROOMY, max_steps: 1 },
  'flows/tight/flow.ts': flowOf(`await step('a', () => 1); return step('b', () => 2)`),
  'flows/broken/envelope.json': ROOMY,
  'flows/broken/flow.ts': 'process.exit(7)',
}
const { viewer, server, pidOf, ...p } = await servedProject(t, files, ['--flows', 'flows'])
const launch = (name, input) => viewer.post('/api/runs', { flow: `${name}/envelope.json`, input })

t.test('a form comes from the input schema, and a flow that exits does not take the server with it', async (t) => {
  t.hasStrict(await viewer.read('/api/flow?name=greet/envelope.json'), {
    schema: { properties: { name: { type: 'string', description: 'Who' } }, required: ['name'] },
  })
  t.match((await viewer.read('/api/flow?name=broken/envelope.json')).error.message, /ended its process/)
  t.match((await launch('broken')).body.error, { code: 'not_started', message: /exit code 7/ })
})

t.test('a refused launch says why, and leaves no run behind', async (t) => {
  t.match(await launch('greet', { name: 7 }), {
    status: 409,
    body: { error: { code: 'refused', message: /^the input does not fit the flow:\nname: / } },
  })
  t.strictSame(fs.readdirSync(p.runs), [])
})

t.test('a run is launched, answered and forked', async (t) => {
  const { status, body } = await launch('greet', { name: '--help' })
  const { id } = body
  t.equal(status, 201)
  t.hasStrict((await viewer.reaches(id, 'waiting')).questions, [{ id: 'code', message: 'Which code?' }])
  t.match(p.read(`.stepbook/runs/${id}/printed.log`), /^greeting\n/)

  const answer = (code) => viewer.post(`/api/runs/${id}/resume`, { answers: { code } })
  t.match((await answer('too long')).body.error.message, /^the answer to code is refused, and it stays open/)
  writeFiles(p.cwd, { 'flows/greet/flow.ts': GREET.replace('input.name,', '"changed",') })
  t.match((await answer('007')).body.error.message, /--keep/, 'a refusal in the replay comes through too')
  writeFiles(p.cwd, { 'flows/greet/flow.ts': GREET })
  t.equal((await answer('007')).status, 200)
  await viewer.reaches(id, 'completed')
  t.strictSame((await viewer.step(id, '')).output.value, ['--help', '007'])

  t.match((await viewer.post(`/api/runs/${id}/fork`, { from: 'absent' })).body.error.message, /is not a step of run/)
  t.strictSame(fs.readdirSync(p.runs), [id])
  const fork = await viewer.reaches((await viewer.post(`/api/runs/${id}/fork`, { from: 'code' })).body.id, 'waiting')
  t.hasStrict(fork, { forked_from: { run: id, step: 'code' }, sittings: [{ ending: 'copied' }, { ending: 'waiting' }] })
})

t.test('an aborted run goes on once its envelope is changed and a reason is given', async (t) => {
  const { id } = (await launch('tight')).body
  await viewer.reaches(id, 'aborted')
  const resume = () => viewer.post(`/api/runs/${id}/resume`, { override: '--it needs two' })
  t.match((await resume()).body.error.message, /only under a changed envelope/)
  writeFiles(p.cwd, { 'flows/tight/envelope.json': { ...ROOMY, max_steps: 2 } })
  await resume()
  t.hasStrict(await viewer.reaches(id, 'completed'), { caps: { max_steps: 2 }, overrides: ['--it needs two'] })
})

t.test('bad flags are refused', async (t) => {
  t.match(await p.cli(['serve', '--port', 'http']), { code: 2, stderr: /--port is "http"/ })
  t.match(await p.cli(['serve', '--flows', 'absent']), { code: 2, stderr: /absent is not a folder/ })
  t.match(await p.cli(['show', '--html', 'absent/run.html']), { code: 2, stderr: /cannot write absent\/run.html/ })
})

t.test('a run is interrupted and resumed, and outlives the server', async (t) => {
  const { id } = (await launch('hold')).body
  await viewer.reaches(id, 'running', ({ step }) => step === 'hold')
  t.match((await viewer.post(`/api/runs/${id}/resume`)).body.error.message, /is held by process/)
  await viewer.post(`/api/runs/${id}/interrupt`)
  await viewer.reaches(id, 'interrupted')
  await until(() => pidOf(id) === undefined)
  await viewer.post(`/api/runs/${id}/resume`)

  await viewer.watch(t, id)
  server.child.kill('SIGINT')
  t.match(await server.done, { code: 0, stdout: /^http:\S+\n$/ })
  t.ok(isRunning(pidOf(id)))
  writeFiles(p.cwd, { go: '' })
  await until(() => pidOf(id) === undefined)
  t.equal((await p.records('end')).at(-1).status, 'completed')
})
