import fs from 'node:fs'
import path from 'node:path'
import t from 'tap'
import { addTarget, findTarget, listTargets, removeTarget } from 'stepbook/remote'
import { configFolder } from '#lib/remote/config-folder.js'
import { saveTarget, targetFile } from '#lib/remote/targets.js'
import { newHome } from '../support/ssh-user.js'

const HOST_KEY = `ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIB${'x'.repeat(42)}`
const FOLDER = '.config/stepbook/targets'

t.test('a target is saved privately, found, and removed', async (t) => {
  const home = newHome(t, { key: HOST_KEY })
  const key = path.join(home, 'key')
  const fields = { host: 'gpu.test', user: 'me', port: 2200, key, root: "~/it's $(here)" }
  addTarget({ name: 'gpu', ...fields, key: path.relative('.', key), hostKey: ` ${HOST_KEY} root@gpu\n` })
  const file = path.join(home, FOLDER, 'gpu.json')
  t.strictSame(JSON.parse(fs.readFileSync(file, 'utf8')), { v: 1, ...fields, host_key: HOST_KEY })
  t.equal(fs.statSync(file).mode & 0o777, 0o600)
  t.strictSame(listTargets(), [{ name: 'gpu', ...fields, hostKey: HOST_KEY }])

  t.throws(() => addTarget({ name: 'gpu', host: 'other' }), { code: 'target_exists' })
  t.equal(findTarget('gpu').host, 'gpu.test')
  t.throws(() => findTarget('gpv'), { name: 'Refusal', code: 'unknown_target', message: /Did you mean "gpu"/ })
  t.throws(() => removeTarget('../targets/gpu'), { code: 'unknown_target' })
  removeTarget('gpu')
  t.throws(() => findTarget('gpu'), { code: 'unknown_target', message: /remote add gpu --host/ })
})

t.test('bad fields are refused, and nothing is saved', async (t) => {
  const home = newHome(t, { notes: 'not a key' })
  const cases = [
    [{ name: '../up' }, /cannot name a target/],
    [{ name: '' }, /cannot name a target/],
    ...['me@gpu', 'gpu:22', '-v', '$(id)', ''].map((host) => [{ host }, /"host" is .*no user or port/]),
    [{ user: 'a b' }, /login name/],
    [{ port: 65536 }, /from 1 to 65535/],
    [{ key: path.join(home, 'gone') }, /gone: no such file/],
    [{ key: home }, /this is a folder/],
    [{ key: path.join(home, 'notes') }, /not an SSH key/],
    ...['', 'SHA256:abc', HOST_KEY.slice(0, -4), HOST_KEY.replace('ed25519', 'rsa')].map((hostKey) => [
      { hostKey },
      /TYPE BASE64/,
    ]),
  ]
  for (const [fields, message] of cases) {
    t.throws(() => addTarget({ name: 'gpu', host: 'gpu', ...fields }), { name: 'Refusal', message })
  }
  t.notOk(fs.existsSync(configFolder()))
  t.equal(addTarget({ name: 'six', host: '2001:db8::1' }).host, '2001:db8::1')
})

t.test('a file edited by hand loads, and keeps its unknown fields', async (t) => {
  newHome(t, { [`${FOLDER}/gpu.json`]: '\uFEFF{\r\n"host": "a",\r\n"port": 2,\r\n"later": {"x": 1}\r\n}\r\n' })
  t.strictSame(findTarget('gpu'), { name: 'gpu', host: 'a', port: 2 })
  saveTarget({ name: 'gpu', host: 'b' })
  t.strictSame(JSON.parse(fs.readFileSync(targetFile('gpu'), 'utf8')), { v: 1, host: 'b', later: { x: 1 } })
  t.equal(fs.statSync(targetFile('gpu')).mode & 0o777, 0o600)
})

t.test('a damaged file is explained, hides no other, and can be removed', async (t) => {
  newHome(t, {
    [`${FOLDER}/a.json`]: '{"host": "a",}',
    [`${FOLDER}/b.json`]: { v: 1, host: 'b' },
    [`${FOLDER}/c.json`]: { v: 2, host: 'c' },
  })
  const damaged = []
  t.same(
    listTargets(({ message }) => damaged.push(message)),
    [{ name: 'b', host: 'b' }],
  )
  t.match(damaged, [/a\.json:1:13: .*trailing comma/, /c\.json:1:2: .*only version 1/])
  removeTarget('a')
  t.notOk(fs.existsSync(targetFile('a')))
})

t.test('without XDG_CONFIG_HOME the folder is in the home', async (t) => {
  const home = newHome(t)
  process.env.XDG_CONFIG_HOME = ''
  t.equal(configFolder(), path.join(home, '.config/stepbook'))
})
