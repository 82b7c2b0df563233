import fs from 'node:fs'
import path from 'node:path'
import { exec } from 'stepbook'
import t from 'tap'
import { harness, scratch } from '../support/run.js'
import { scripts, setEnv } from '../support/tools.js'

const flow = () => exec('try', ['/bin/sh', '-c', 'echo "ran$UNLISTED" > ran'], { sandbox: true }).catch(() => 'caught')
const ran = ({ workspace }) =>
  fs.existsSync(path.join(workspace, 'ran')) && fs.readFileSync(path.join(workspace, 'ran'), 'utf8')
const onLinux = { skip: process.platform !== 'linux' && 'bubblewrap is only looked for on Linux' }

t.test('a required sandbox that is missing stops the run, uncatchably, with install advice', onLinux, async (t) => {
  setEnv(t, { PATH: scratch(t) })
  const run = harness(t)
  await t.rejects(run.run(flow), {
    name: 'Refusal',
    code: 'no_sandbox',
    message: /not installed.*apt install bubblewrap/,
  })
  t.notOk(ran(run))
})

t.test('a bubblewrap that the system forbids is distinguished from one that is missing', onLinux, async (t) => {
  setEnv(t, { PATH: scripts(t, { bwrap: 'echo "bwrap: setting up uid map: Permission denied" >&2; exit 1' }) })
  await t.rejects(harness(t).run(flow), { message: /installed but does not work here \(bwrap: setting up uid map/ })
})

t.test('on macOS the refusal says that bubblewrap does not exist there', async (t) => {
  const run = harness(t)
  const asMacOS = () => {
    t.intercept(process, 'platform', { value: 'darwin' })
    return flow()
  }
  await t.rejects(run.run(asMacOS), { code: 'no_sandbox', message: /bubblewrap, which does not exist for macOS/ })
})

for (const [mode, sandbox] of Object.entries({ preferred: 'unavailable', off: 'off' })) {
  t.test(`mode ${mode} continues without a sandbox, warns, and still filters the environment`, async (t) => {
    setEnv(t, { PATH: scratch(t), UNLISTED: ' with a secret' })
    const run = harness(t, { envelope: { sandbox: { mode } } })
    await run.run(flow)
    t.equal(ran(run), 'ran\n')
    t.match(await run.records('warn'), [{ code: `sandbox_${sandbox}`, message: 'WITHOUT A SANDBOX' }])
    t.equal((await run.step('try')).sandbox, sandbox)
  })
}
