// Python's openai package and mini-swe-agent, unmodified, through `stepbook wrap`.
import { execFileSync } from 'node:child_process'
import path from 'node:path'
import t from 'tap'
import { assertInsideCaps, roundOf, sdkServer } from '../support/gateway.js'
import { needs } from '../support/programs.js'
import { project } from '../support/project.js'
import { ROOMY, until } from '../support/run.js'

/** No price list is downloaded, and nothing is reported or asked. */
const QUIET = {
  LITELLM_LOCAL_MODEL_COST_MAP: 'True',
  LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS: 'True',
  LITELLM_TELEMETRY: 'False',
  HF_HUB_OFFLINE: '1',
  MSWEA_CONFIGURED: 'true',
  MSWEA_COST_TRACKING: 'ignore_errors',
  MSWEA_GLOBAL_CONFIG_DIR: '.mini',
}
/** Both are in the virtual environment that `.ci/run` makes from test/support/python/requirements.txt. */
const besideMini = (name) => path.join(path.dirname(execFileSync('sh', ['-c', 'command -v mini']).toString()), name)
const PROGRAMS = {
  openai: () => [besideMini('python'), path.join(import.meta.dirname, '../support/python/agent.py')],
  'mini-swe-agent': () => [
    'mini',
    '--model',
    'openai/gpt-4o-mini',
    '--task',
    'Find it.',
    '--yolo',
    '--exit-immediately',
  ],
}
const run = (command) => ({ text: 'Next.', calls: [{ name: 'bash', input: { command } }] })

async function setUp(t, argv, reply, caps) {
  const server = await sdkServer(t, 'chat', reply)
  const envelope = { ...ROOMY, allowed_tools: ['bash'], ...caps }
  const options = { env: { ...QUIET, ...server.env, OPENAI_BASE_URL: server.url } }
  const args = ['wrap', '--envelope', 'envelope.json', '--', ...argv]
  return { ...project(t, { 'envelope.json': envelope }), server, envelope, options, args }
}

for (const [name, argvOf] of Object.entries(PROGRAMS)) {
  t.test(`${name}: a model that never stops is stopped inside the caps`, needs('mini'), async (t) => {
    const p = await setUp(t, argvOf(), (request) => run(`echo ${roundOf(request)}`), {
      max_tool_calls: 5,
      max_usd: 0.01,
    })
    const { code, stderr } = await p.cli(p.args, p.options)
    t.equal(code, 3)
    t.match(stderr, 'tool cap: 5 spent')
    assertInsideCaps(t, p.server, p.envelope, (await p.records('end'))[0].spend)
  })

  t.test(`${name}: a kill and a resume pay for no finished call twice`, needs('mini'), async (t) => {
    const asked = []
    const p = await setUp(t, argvOf(), (request) => {
      const round = roundOf(request)
      const delayMs = asked.push(round) === 3 ? 600_000 : 0
      return { ...run(round < 4 ? `echo ${round}` : 'echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT'), delayMs }
    })
    const first = p.start(p.args, p.options)
    await until(() => asked.length === 3 || first.child.exitCode !== null)
    first.child.kill('SIGKILL')
    await first.done
    t.has(await p.cli(['resume'], p.options), { code: 0 })
    t.same(asked, [0, 1, 2, 2, 3, 4])
    t.same(await p.records('warn'), [])
  })
}

t.test('mini-swe-agent works in the sandbox, with the network off', needs('mini', 'bwrap'), async (t) => {
  const turns = [run('echo fixed > file.txt'), run('echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT')]
  const p = await setUp(t, PROGRAMS['mini-swe-agent'](), turns, {
    sandbox: { network: false, env: Object.keys(QUIET) },
  })
  t.has(await p.cli(p.args, p.options), { code: 0 })
  t.equal(p.read('file.txt'), 'fixed\n')
})
