import { spawn } from 'node:child_process'
import fs from 'node:fs'
import path from 'node:path'
import { exec, resumeFlow, runFlow, step } from 'stepbook'
import { repo } from 'stepbook/tools'
import t from 'tap'
import { cli, launch } from '../support/cli.js'
import { isRunning, pidsIn } from '../support/processes.js'
import { needs } from '../support/programs.js'
import { harness, ROOMY, scratch } from '../support/run.js'
import { scripts, setEnv, toolRun } from '../support/tools.js'

const sh = (script, options) => exec('command', ['sh', '-c', script], options)

t.test('a failing command is a result, with both streams and a log of them', async (t) => {
  const { output } = await harness(t).run(() => sh('echo out; echo err >&2; exit 3'))
  t.match(output, { exitCode: 3, stdout: /^out\n$/, stderr: /^err\n$/, timedOut: false, seconds: Number })
  t.same(fs.readFileSync(output.log, 'utf8').split('\n').sort(), ['', 'err', 'out'])
})

t.test('arguments reach the program as they are, and its input is empty', async (t) => {
  const words = ['$HOME', 'a b', '*', '; exit 9', '', '-n']
  const script = 'console.log(JSON.stringify([...process.argv.slice(1), fs.readFileSync(0, "utf8")]))'
  const { output } = await harness(t).run(() => exec('echo', [process.execPath, '-e', script, ...words]))
  t.same(JSON.parse(output.stdout), [...words, ''])
})

t.test('a command ended by a signal has the exit code that a shell would report', async (t) => {
  t.match((await harness(t).run(() => sh('kill -9 $$'))).output, { exitCode: 137, timedOut: false })
})

t.test('a command that got TERM just before the run did has no result, whatever it exits with', async (t) => {
  const h = harness(t)
  const stop = new AbortController()
  const script = `trap 'exit 0' TERM; echo $PPID > pids; while :; do sleep 0.05; done`
  const running = h.run(() => sh(script), { signal: stop.signal })
  const [leader] = await pidsIn(path.join(h.workspace, 'pids'), 1)
  process.kill(-leader, 'SIGTERM')
  // Blocks the event loop, so that the command has ended before the run sees any event.
  while (isRunning(leader));
  setImmediate(() => setImmediate(() => stop.abort('SIGTERM')))
  t.match(await running, { status: 'interrupted' })
  t.same(await h.records('step'), [])
})

t.test('a missing program or cwd, or a command line in one string, is an error that names it', async (t) => {
  const failure = async (flow) => (await harness(t).run(flow)).error
  t.match(await failure(() => exec('a', ['no-such-program'])), {
    code: 'no_such_program',
    message: '"no-such-program"',
  })
  t.match(await failure(() => exec('a', ['npm test'])), { code: 'no_such_program', message: 'item of its own' })
  t.match(await failure(() => sh('true', { cwd: 'gone' })), { code: 'no_such_cwd', message: '/gone is not a folder' })
  t.match(await failure(() => exec('a', 'npm test')), { code: 'bad_option', message: '["npm", "test"]' })
  t.match(await failure(() => sh('true', { sandbox: { netwrk: false } })), { message: 'Did you mean "network"?' })
})

t.test('long output keeps its head and tail in the journal, and all of it in the log', async (t) => {
  const { output } = await harness(t).run(() => sh('echo first; yes | head -c 3000000; echo last'))
  t.match(output.stdout, /^first\n[y\n]+\[2934475 bytes are left out\. The log has them\.\][y\n]+last\n$/)
  t.equal(fs.statSync(output.log).size, 3_000_011)
})

t.test('provider keys are passed on only when named, and secrets are masked everywhere', async (t) => {
  setEnv(t, { ANTHROPIC_API_KEY: 'sk-ant-0123456789', OPENAI_API_KEY: 'sk-9876543210', DB_PASSWORD: 'hunter2hunter2' })
  const run = harness(t)
  const script = 'echo "[$ANTHROPIC_API_KEY] $OPENAI_API_KEY $DB_PASSWORD $OWN_TOKEN"; : hunter2hunter2'
  const env = { OPENAI_API_KEY: process.env.OPENAI_API_KEY, OWN_TOKEN: 'only-for-this-one' }
  const { output } = await run.run(() => sh(script, { env }))
  t.equal(output.stdout, '[] [masked OPENAI_API_KEY] [masked DB_PASSWORD] [masked OWN_TOKEN]\n')
  t.equal(fs.readFileSync(output.log, 'utf8'), output.stdout)
  t.same((await run.step('command')).input.env, ['OPENAI_API_KEY', 'OWN_TOKEN'])
  t.notMatch(fs.readFileSync(run.journal, 'utf8'), /hunter2|sk-9876|only-for/)
})

t.test('a rotated secret or a different path to Node does not cause a replay mismatch', async (t) => {
  setEnv(t, { API_TOKEN: 'the-first-token' })
  const run = harness(t)
  const flow = () => exec('call', [process.execPath, '-p', 'Math.random()', process.env.API_TOKEN])
  const first = await run.run(flow)
  t.same((await run.step('call')).input.argv, ['node', '-p', 'Math.random()', '[masked API_TOKEN]'])
  await run.crashAfter()
  process.env.API_TOKEN = 'the-second-token'
  t.same((await run.resume(flow)).output, first.output)
})

t.test('after the project is moved, the log opens and a step that was given it replays', async (t) => {
  const root = scratch(t, { 'old/work/file': '' })
  const places = (name) => ({
    id: 'test',
    dir: path.join(root, name, 'runs'),
    workspace: path.join(root, name, 'work'),
  })
  const stop = new AbortController()
  const flow = async () => {
    const { log } = await sh('echo kept')
    await step('use', log, () => null)
    stop.abort()
    return step('open', () => fs.readFileSync(log, 'utf8'))
  }
  await runFlow(flow, { ...places('old'), envelope: ROOMY, signal: stop.signal })
  fs.renameSync(path.join(root, 'old'), path.join(root, 'new'))
  t.equal((await resumeFlow(flow, places('new'))).output, 'kept\n')
})

t.test("the workspace's .venv comes first on the path", async (t) => {
  const run = harness(t)
  scripts(t, { '.venv/bin/python3': 'echo "from $VIRTUAL_ENV"' }, run.workspace)
  t.equal((await run.run(() => exec('python', ['python3']))).output.stdout, `from ${run.workspace}/.venv\n`)
})

t.test('a timeout sends TERM first, and is not a success even if the command then exits with 0', async (t) => {
  const { output } = await harness(t).run(() =>
    sh('trap "echo saved; exit 0" TERM; sleep 600 & wait', { timeoutSeconds: 1 }),
  )
  t.match(output, { timedOut: true, exitCode: 124, stdout: 'saved' })
})

t.test(
  'a timeout ends children that ignore TERM, leave the group or clear their environment',
  needs('setsid', 'ps'),
  async (t) => {
    const run = harness(t)
    const child = `sh -c 'echo $$ >> pids; exec sleep 600'`
    await run.run(() =>
      sh(`(setsid ${child} &); (env -i ${child} &); trap '' TERM; env -i setsid ${child} & ${child}`, {
        timeoutSeconds: 1,
      }),
    )
    t.same((await pidsIn(path.join(run.workspace, 'pids'), 4)).filter(isRunning), [])
  },
)

t.test('a background child that holds the pipe neither hangs the step nor is ended', needs('ps'), async (t) => {
  const { output } = await harness(t).run(() => sh('sleep 600 & echo $!'))
  t.ok(isRunning(Number(output.stdout)))
  process.kill(Number(output.stdout))
})

t.test('an interruption ends the command and leaves its step to run again', needs('ps'), async (t) => {
  const run = harness(t)
  const flow = () => sh(`test -e pids && echo again && exit; trap '' TERM; echo $$ > pids; sleep 600`)
  const stop = new AbortController()
  const result = run.run(flow, { signal: stop.signal })
  const [pid] = await pidsIn(path.join(run.workspace, 'pids'), 1)
  stop.abort()
  t.equal((await result).status, 'interrupted')
  t.notOk(isRunning(pid))
  t.equal((await run.resume(flow)).output.stdout, 'again\n')
})

t.test(
  'after the runner is killed, a resume ends the old command before it starts the new',
  needs('setsid', 'ps'),
  async (t) => {
    const cwd = scratch(t, {
      'envelope.json': ROOMY,
      'flow.ts': `import { exec } from 'stepbook'\nexport default () => exec('train', ['sh', 'train.sh'])`,
      'train.sh': `
      test -e pids && exec ps -o stat= -p "$(paste -sd, pids)"
      (setsid sh -c 'echo $$ >> pids; exec sleep 600' &)
      echo $$ >> pids; exec sleep 600`,
    })
    const bystander = spawn('sleep', ['600'])
    t.teardown(() => bystander.kill())
    const { child, done } = launch(['--envelope', 'envelope.json'], { cwd })
    const pids = await pidsIn(path.join(cwd, 'pids'), 2)
    child.kill('SIGKILL')
    await done
    t.same(pids.filter(isRunning), pids)
    t.notMatch((await cli(['resume'], { cwd })).json.stdout, /^[^Z\n]/m)
    t.ok(isRunning(bystander.pid))
  },
)

t.test('CPU time and GPU use are recorded, also for a command that timed out', async (t) => {
  const bin = scripts(t, { 'nvidia-smi': 'echo "0, 40, 1200"; echo "1, [N/A], [N/A]"' })
  setEnv(t, { PATH: `${bin}:${process.env.PATH}` })
  const run = harness(t)
  const burn = 'while (process.cpuUsage().user < 300_000);'
  await run.run(async () => {
    await exec('burn', [process.execPath, '-e', burn])
    await exec('hang', [process.execPath, '-e', `${burn} setInterval(() => {}, 1000)`], { timeoutSeconds: 3 })
  })
  const [burnt, hung] = [await run.step('burn'), await run.step('hang')]
  t.ok(burnt.cpu_seconds >= 0.25 && hung.cpu_seconds >= 0.25)
  t.match(hung, { output: { timedOut: true }, gpus: { length: 1, 0: { index: 0, mean_percent: 40, peak_mib: 1200 } } })
})

t.test(
  "an unsandboxed command after a model's edit is a warning, across a resume too, unless sandbox is false",
  async (t) => {
    const warnings = async (options, { resumed } = {}) => {
      const run = toolRun(t, [[repo.write, { path: 'a.js', content: '' }]])
      const flow = async () => [await sh('true'), await run.flow(), await sh('true', options)]
      await run.run(flow, { model: run.model })
      if (resumed) await run.crashAfter(({ type, id }) => type === 'step' && id === 'work').then(() => run.resume(flow))
      return (await run.records('warn')).map(({ code, id }) => `${code} ${id}`)
    }
    t.same(await warnings({}), ['unsandboxed_exec command#2'])
    t.same(await warnings({}, { resumed: true }), ['unsandboxed_exec command#2'])
    t.same(await warnings({ sandbox: false }), [])
  },
)

t.test('a script can write to its streams by name', async (t) => {
  const { output } = await harness(t).run(() => sh('set -e; echo out >/dev/stdout; echo err >/dev/stderr'))
  t.match(output, { exitCode: 0, stdout: /^out\n$/, stderr: /^err\n$/ })
})

t.test('a command that cannot start says why in plain words', async (t) => {
  const { output } = await harness(t, { files: { 'plain.sh': 'true' } }).run(() => exec('a', ['./plain.sh']))
  t.match(output, { exitCode: 126, stderr: /^sh: .*plain.sh: Permission denied/ })
  const { error } = await harness(t).run(() => exec('a', ['echo', 'x'.repeat(3_000_000)]))
  t.match(error, { code: 'not_started', message: 'Put the long text in a file' })
})

t.test("a step's variables reach every command inside it, and only its summary is journaled", async (t) => {
  const h = harness(t)
  const inner = async (_input, { summarize }) => {
    summarize('Said it.')
    return (await sh('test "$A $B $C" = "outer inner own"', { env: { C: 'own' } })).exitCode
  }
  const outer = () => step('b', inner, { env: { B: 'inner', C: 'lost' } })
  t.equal((await h.run(() => step('a', outer, { env: { A: 'outer', B: 'lost' } }))).output, 0)
  t.equal((await h.step('a/b')).summary, 'Said it.')
  t.notMatch(fs.readFileSync(h.journal, 'utf8'), 'lost')
})
