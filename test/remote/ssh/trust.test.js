import { execFileSync } from 'node:child_process'
import fs from 'node:fs'
import path from 'node:path'
import t from 'tap'
import { hostKeyOf } from '#lib/remote/ssh/connect.js'
import { addTarget, findTarget, listTargets } from '#lib/remote/targets.js'
import { freePorts } from '../../support/ports.js'
import { needs } from '../../support/programs.js'
import { scratch, until } from '../../support/run.js'
import { homeOn, newHome } from '../../support/ssh-user.js'
import { makeKey, startSshd } from '../../support/sshd.js'

const CHANGED = { name: 'Refusal', code: 'host_key_changed' }
const UNKNOWN = { name: 'Refusal', code: 'host_key_unknown' }
const yes = async () => true

t.test('host keys', needs('sshd'), async (t) => {
  const keys = scratch(t)
  const [rsa, ecdsa, stranger] = ['rsa', 'ecdsa', 'ed25519'].map((type) => makeKey(path.join(keys, type), { type }))
  const settings = [`HostKey ${keys}/rsa`, `HostKey ${keys}/ecdsa`]
  const { target: pinned, home } = await startSshd(t, { settings })
  const { hostKey, ...bare } = pinned
  const name = `[127.0.0.1]:${bare.port}`
  t.beforeEach((t) => void newHome(t))

  t.test('a wrong key is refused before any attempt to log in reaches the server', async (t) => {
    const { target, log } = await startSshd(t, { settings: ['LogLevel DEBUG1'] })
    const error = await homeOn({ ...target, hostKey: stranger }, { confirm: () => t.fail('asked') }).catch((e) => e)
    t.match(error, { ...CHANGED, message: /Nothing was sent.*replace the old one/s })
    t.equal(await hostKeyOf({ name: 'box', ...target, hostKey: stranger }), target.hostKey)
    await until(() => log().match(/^(Disconnected from|Connection (closed|reset) by)/gm)?.length === 2)
    t.notMatch(log(), /userauth/)
    await homeOn(target)
    await until(() => /userauth/.test(log()))
  })

  t.test('a pin may be of any type that the server has, and wins over known_hosts', async (t) => {
    newHome(t, { '.ssh/known_hosts': `${name} ${stranger}\n` })
    for (const key of [hostKey, rsa, ecdsa]) t.equal(await homeOn({ ...bare, hostKey: key }), home)
    newHome(t, { '.ssh/known_hosts': `${name} ${hostKey}\n` })
    await t.rejects(homeOn({ ...bare, hostKey: stranger }), CHANGED)
    await t.rejects(homeOn({ ...bare, hostKey: '' }), { code: 'bad_target' })
  })

  t.test('known_hosts vouches for a key in each of its forms', async (t) => {
    const cases = [
      { '.ssh/known_hosts': `# note\r\nnot an entry\r\nother,${name} ${hostKey} comment\r\n` },
      { '.ssh/known_hosts': `[127.0.?.*]:* ${rsa}` },
      { '.ssh/known_hosts': `${name} ${stranger}\n${name} ${hostKey}\n` },
      { '.ssh/config': 'UserKnownHostsFile ~/a ~/b\nHostKeyAlias lab', b: `lab ${ecdsa}` },
    ]
    for (const files of cases) {
      newHome(t, files)
      t.equal(await homeOn(bare), home)
    }
    const file = path.join(newHome(t, { '.ssh/known_hosts': `${name} ${hostKey}\n` }), '.ssh/known_hosts')
    execFileSync('ssh-keygen', ['-H', '-f', file], { stdio: 'ignore' })
    t.match(fs.readFileSync(file, 'utf8'), /^\|1\|/)
    t.equal(await homeOn(bare), home)
  })

  t.test('an entry for another port, an excluded host or an authority does not', async (t) => {
    for (const hosts of ['[127.0.0.1]:1', `*,!${name}`, '@cert-authority *', `#${name}`]) {
      newHome(t, { '.ssh/known_hosts': `${hosts} ${hostKey}\n` })
      await t.rejects(homeOn(bare), UNKNOWN)
    }
  })

  t.test('a changed key is refused whatever the settings or the answer, and its entry stays', async (t) => {
    const entries = `other ${rsa}\n${name} ${stranger}\n`
    const mine = newHome(t, { '.ssh/known_hosts': entries, '.ssh/config': 'StrictHostKeyChecking no' })
    await t.rejects(homeOn(bare, { confirm: yes }), { ...CHANGED, message: /known_hosts:2 has ssh-ed25519 SHA256:/ })
    t.equal(fs.readFileSync(path.join(mine, '.ssh/known_hosts'), 'utf8'), entries)
  })

  t.test('a revoked key is refused, even if it is pinned', async (t) => {
    newHome(t, { '.ssh/known_hosts': `@revoked * ${hostKey}\n` })
    for (const target of [pinned, bare]) {
      await t.rejects(homeOn(target, { confirm: yes }), { ...CHANGED, message: /known_hosts:1 revokes/ })
    }
  })

  t.test('an unknown key needs a yes, and is then pinned', async (t) => {
    const mine = newHome(t, { '.ssh/config': 'StrictHostKeyChecking no', 'host.pub': hostKey })
    const target = addTarget({ name: 'box', ...bare })
    await t.rejects(homeOn(target), { ...UNKNOWN, message: `"host_key": "${hostKey}"` })
    await t.rejects(homeOn(target, { confirm: async () => false }), UNKNOWN)
    t.notOk(findTarget('box').hostKey)

    const questions = []
    t.equal(await homeOn(target, { confirm: async (question) => questions.push(question) > 0 }), home)
    const fingerprint = String(execFileSync('ssh-keygen', ['-lf', path.join(mine, 'host.pub')])).split(' ')[1]
    t.match(questions, [`${fingerprint}.`])
    t.equal(findTarget('box').hostKey, hostKey)
    t.equal(await homeOn(target), home, 'a reconnection with the target as first read does not ask')
  })

  t.test('a yes saves no target that was not saved, and an abort ends the wait for it', async (t) => {
    t.equal(await homeOn(bare, { confirm: yes }), home)
    t.same(listTargets(), [])
    const controller = new AbortController()
    const confirm = () => new Promise(() => controller.abort())
    await t.rejects(homeOn(bare, { confirm, signal: controller.signal }), { code: 'unreachable' })
  })

  t.test('each host of a chain of jumps is verified', async (t) => {
    const [outer, inner] = await Promise.all([startSshd(t), startSshd(t)])
    const alias = (host, { port, key }) => `Host ${host}\n HostName 127.0.0.1\n Port ${port}\n IdentityFile ${key}\n`
    const config = `${alias('outer', outer.target)}${alias('inner', inner.target)}${alias('far', bare)} ProxyJump outer,inner`
    const entry = ({ port }, key) => `[127.0.0.1]:${port} ${key}`
    const first = entry(outer.target, outer.target.hostKey)
    const far = { host: 'far', hostKey }

    newHome(t, { '.ssh/config': config, '.ssh/known_hosts': `${first}\n${entry(inner.target, stranger)}` })
    await t.rejects(homeOn(far), { ...CHANGED, message: /the jump host inner/ })
    t.notMatch(inner.log(), /Accepted/)

    const mine = newHome(t, { '.ssh/config': config, '.ssh/known_hosts': first })
    await t.rejects(homeOn(far), { ...UNKNOWN, message: /the jump host inner/ })
    t.equal(await homeOn(far, { confirm: yes }), home)
    const written = fs.readFileSync(path.join(mine, '.ssh/known_hosts'), 'utf8')
    t.equal(written, `${first}\n${entry(inner.target, inner.target.hostKey)}\n`)
    await t.rejects(homeOn({ ...far, hostKey: stranger }), CHANGED)
    t.equal(await hostKeyOf({ name: 'box', host: 'far' }), hostKey)
    await t.rejects(homeOn({ ...far, port: (await freePorts(1))[0] }), {
      code: 'unreachable',
      message: /did not get through/,
    })
  })
})
