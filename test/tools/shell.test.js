import fs from 'node:fs'
import path from 'node:path'
import { exec, readJournal } from 'stepbook'
import { shell } from 'stepbook/tools'
import t from 'tap'
import { cli, launch } from '../support/cli.js'
import { initRepository } from '../support/git.js'
import { isRunning, pidsIn } from '../support/processes.js'
import { needs } from '../support/programs.js'
import { ROOMY, scratch } from '../support/run.js'
import { setEnv, toolRun } from '../support/tools.js'

const UNSANDBOXED = { sandbox: { mode: 'off' } }

t.test("the model gets the exit code and both streams, from inside its agent's sandbox", needs('bwrap'), async (t) => {
  const calls = [[shell.exec, { command: 'cat open labels/y 2>/dev/null; echo oops >&2; exit 2' }]]
  const files = { open: 'open', 'labels/y': 'PLANTED' }
  const run = toolRun(t, calls, { files, agentOptions: { sandbox: { hide: ['labels'] } } })
  t.same(await run.play(), ['Exit code 2.\nopen\nstderr:\noops'])
})

t.test('a timeout is a result with the output so far, truncated to a page', needs('bwrap'), async (t) => {
  const command = 'yes | head -c 99999; yes | head -c 99999 >&2; sleep 600'
  const [result] = await toolRun(t, [[shell.exec, { command, timeout_seconds: 1 }]]).play()
  t.match(result, /^Timed out after 1 s\.\ny\n.*send the output to a file/s)
  t.ok(result.length < 20_000)
})

t.test('even without a sandbox nothing outlives the command, and it counts as an edit', needs('ps'), async (t) => {
  const run = toolRun(t, [[shell.exec, { command: 'sleep 600 & echo $! > pids' }]], { envelope: UNSANDBOXED })
  await run.run(() => run.flow().then(() => exec('test', ['true'])), { model: run.model })
  t.same((await pidsIn(run.at('pids'), 1)).filter(isRunning), [])
  t.same(await run.warnings(), ['sandbox_off', 'unsandboxed_exec'])
})

t.test(
  'a command interrupted by a crash is killed, and is reported to the model instead of being repeated',
  needs('ps'),
  async (t) => {
    const cwd = scratch(t, {
      'envelope.json': { ...ROOMY, ...UNSANDBOXED, allowed_tools: ['shell.exec'], model: 'scripted:script.json' },
      'script.json': [
        { calls: [{ name: 'shell.exec', input: { command: 'echo $$ >> pids; sleep 600' } }] },
        { text: 'Done.' },
      ],
      'flow.ts': `import { agent } from 'stepbook'\nimport { shell } from 'stepbook/tools'
      export default () => agent('work', { prompt: 'Go.', tools: [shell.exec] })`,
    })
    const { child, done } = launch(['--envelope', 'envelope.json'], { cwd })
    const [pid] = await pidsIn(path.join(cwd, 'pids'), 1)
    child.kill('SIGKILL')
    await done
    t.equal((await cli(['resume'], { cwd })).code, 0)
    const records = await readJournal(path.join(cwd, '.stepbook/latest'))
    t.match(records.findLast(({ kind }) => kind === 'tool').output, 'was cut off before it finished')
    t.same([isRunning(pid), fs.readFileSync(path.join(cwd, 'pids'), 'utf8')], [false, `${pid}\n`])
  },
)

t.test('a call that was refused because no sandbox was available runs once there is one', needs('bwrap'), async (t) => {
  const run = toolRun(t, [[shell.exec, { command: 'echo ran' }]])
  await t.test('without', async (t) => {
    setEnv(t, { PATH: scratch(t) })
    await t.rejects(run.play(), { code: 'no_sandbox' })
  })
  await run.resume(run.flow)
  t.same(await run.results(), ['Exit code 0.\nran'])
})

t.test(
  'the model is told of committed files that are empty, and of output that is not UTF-8',
  needs('bwrap', 'git'),
  async (t) => {
    const run = toolRun(t, [[shell.exec, { command: String.raw`cat .npmrc; printf '\xb0'` }]], {
      files: { '.npmrc': 'a' },
    })
    initRepository(run.workspace)
    t.match(await run.play(), [/^Exit code 0.\n\uFFFD\n\[.*not UTF-8.*\n\[.*empty.*: .npmrc\]$/])
  },
)
