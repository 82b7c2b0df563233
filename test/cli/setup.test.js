import { execFileSync } from 'node:child_process'
import fs from 'node:fs'
import { z } from 'stepbook'
import t from 'tap'
import { cleanEnv, NODE } from '../support/cli.js'
import { flowOf, project } from '../support/project.js'
import { ROOMY } from '../support/run.js'

t.jobs = 2

t.test('init writes a flow, an envelope, its schema, a script and a test that all work at once', async (t) => {
  const p = project(t)
  t.match(await p.cli(['init', 'my flow']), { code: 0, stdout: /--envelope 'my flow\/envelope.json'/ })
  t.equal((await p.cli(['--envelope', 'my flow/envelope.json'])).json, 'There are 6 words.')
  const [env, ...args] = NODE
  t.match(
    execFileSync(env, [...args, '--test', '--test-reporter=tap'], {
      cwd: `${p.cwd}/my flow`,
      env: cleanEnv(),
      encoding: 'utf8',
    }),
    /# pass 2\n# fail 0/,
  )

  t.match(p.read('my flow/AGENTS.md'), /^# Writing Stepbook flows/)
  const envelope = JSON.parse(p.read('my flow/envelope.json'))
  const schema = z.fromJSONSchema(JSON.parse(p.read(`my flow/${envelope.$schema}`)))
  t.same([schema.safeParse(envelope).success, schema.safeParse({ ...envelope, max_round: 1 }).success], [true, false])
})

t.test('init overwrites nothing', async (t) => {
  const p = project(t)
  t.match(await p.cli(['init']), { code: 2, stderr: /already has envelope.json/ })
  t.same(fs.readdirSync(p.cwd), ['envelope.json'])

  const own = project(t, { 'app/AGENTS.md': 'Ours.' })
  t.equal((await own.cli(['init', 'app'])).code, 0)
  t.equal(own.read('app/AGENTS.md'), 'Ours.')
})

t.test('check reports every fault without calling a flow or needing a key', async (t) => {
  const flow = flowOf(`fs.writeFileSync('ran', '')`)
  const each = (name, envelope, source = flow) => ({
    [`${name}/envelope.json`]: { ...ROOMY, ...envelope },
    [`${name}/flow.ts`]: source,
  })
  const p = project(t, {
    ...each('all/a', { model: 'anthropic:x' }),
    ...each('all/b', { max_round: 1 }),
    ...each('all/c', {}, 'const = 1'),
    ...each('all/d', { model: 'antropic:x' }),
    ...each('all/e', { model: 'scripted:gone.json' }),
  })
  const { code, json } = await p.cli(['check', 'all', '--json'])
  t.equal(code, 2)
  t.match(
    json.map(({ error = 'fine' }) => error),
    ['fine', /unknown key/, /could not be loaded/, /Did you mean "anthropic"/, /gone.json: no such file/],
  )
  t.match(await p.cli(['check', 'all/a/flow.ts', '--envelope', 'envelope.json']), {
    code: 0,
    stdout: '✓ envelope.json, all/a/flow.ts',
  })
  t.notOk(p.has('ran'))
})

t.test('doctor says which keys are set, never their values, and what is missing', async (t) => {
  const p = project(t)
  const env = { OPENAI_API_KEY: 'sk-very-secret' }
  const { stdout } = await p.cli(['doctor'], { env })
  t.match(stdout, new RegExp(`node +${process.versions.node}.*\n.*git .*\n.*sandbox .*\n.*set: OPENAI_API_KEY\n`))
  const { json } = await p.cli(['doctor', '--json'], { env })
  t.match(json.keys, { OPENAI_API_KEY: true, ANTHROPIC_API_KEY: false })
  t.notMatch(stdout + JSON.stringify(json), 'very-secret')
})
