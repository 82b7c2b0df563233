import t from 'tap'
import { flowOf, project } from '../../support/project.js'
import { writeFiles } from '../../support/run.js'

const HOST_KEY = `ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIB${'x'.repeat(42)}`

t.test('targets are added, listed and removed, and a flow can read them', async (t) => {
  const { cwd, cli, run } = project(t, {
    key: HOST_KEY,
    'flow.ts': flowOf('return listTargets().length', `import { listTargets } from 'stepbook/remote'`),
  })
  const env = { HOME: cwd, XDG_CONFIG_HOME: cwd }
  const remote = (...args) => cli(['remote', ...args], { env })

  const flags = ['--host', 'gpu.test', '--user', 'me', '--key', 'key', '--host-key', HOST_KEY, '--root', '/data']
  t.match(await remote('add', 'gpu', ...flags, '--port', 'ssh'), { code: 2, stderr: /--port is "ssh"/ })
  t.match(await remote('add', 'gpu', ...flags, '--port', '2200'), { code: 0, stderr: /Saved gpu.*SHA256:/s })
  t.strictSame((await remote('list', '--json')).json, [
    { name: 'gpu', host: 'gpu.test', user: 'me', port: 2200, key: `${cwd}/key`, root: '/data', host_key: HOST_KEY },
  ])
  t.equal((await run([], { env })).json, 1)

  writeFiles(cwd, { 'stepbook/targets/broken.json': '' })
  const listed = await remote('list')
  t.match(listed, { stdout: /^gpu +gpu\.test +me +2200 +pinned +\/data$/m, stderr: /broken\.json: this is empty/ })
  t.match(await remote('remove', 'gpu'), { code: 0, stderr: /Forgot gpu/ })
  t.match(await remote('remove', 'gpu'), { code: 2, stderr: /no target "gpu"/ })
  t.match(await remote(), { code: 2, stderr: /Name a remote command/ })
})
