import { execFileSync, spawn } from 'node:child_process'
import fs from 'node:fs'
import path from 'node:path'
import t from 'tap'
import { needs } from '../../support/programs.js'
import { scratch, until } from '../../support/run.js'
import { homeOn, newHome } from '../../support/ssh-user.js'
import { makeKey, startSshd } from '../../support/sshd.js'

const REFUSED = { name: 'Refusal', code: 'ssh_auth' }

t.test('logging in', needs('sshd', 'ssh-agent'), async (t) => {
  const folder = scratch(t, { askpass: '#!/bin/sh\necho secret\n' })
  const at = (name) => path.join(folder, name)
  fs.chmodSync(at('askpass'), 0o700)
  const wrong = ['1', '2', '3', '4', '5', '6', '7']
  for (const name of wrong) makeKey(at(name))
  const accepted = [
    makeKey(at('rsa'), { type: 'rsa' }),
    makeKey(at('ecdsa'), { type: 'ecdsa' }),
    makeKey(at('locked'), { passphrase: 'secret' }),
  ]
  fs.renameSync(at('locked.pub'), at('public-half'))
  const server = await startSshd(t, { authorizedKeys: accepted.join('\n') })
  const { key, ...target } = server.target
  t.beforeEach((t) => void newHome(t))

  async function startAgent(t, names) {
    const socket = path.join(scratch(t), 'agent')
    const agent = spawn('ssh-agent', ['-D', '-a', socket], { stdio: ['ignore', 'pipe', 'ignore'] })
    t.teardown(() => agent.kill())
    await until(() => agent.stdout.read())
    process.env.SSH_AUTH_SOCK = socket
    const env = { ...process.env, SSH_ASKPASS: at('askpass'), SSH_ASKPASS_REQUIRE: 'force' }
    execFileSync('ssh-add', names.map(at), { env, stdio: 'ignore' })
  }

  t.test('works with a key of each type, named by the target, by an alias or by default', async (t) => {
    t.equal(await homeOn({ ...target, key: at('ecdsa') }), server.home)
    const { port, user, hostKey } = target
    newHome(t, { '.ssh/config': `Host lab\n HostName 127.0.0.1\n Port ${port}\n User ${user}\n IdentityFile ${key}` })
    t.equal(await homeOn({ host: 'lab', hostKey }), server.home)
    newHome(t, { '.ssh/id_ed25519': fs.readFileSync(at('1')), '.ssh/id_rsa': fs.readFileSync(at('rsa')) })
    t.equal(await homeOn(target), server.home)
  })

  t.test('says what was wrong with each key', async (t) => {
    const cases = {
      1: /1 was not accepted.*authorized_keys/s,
      gone: /gone: no such file/,
      locked: /locked has a passphrase.*ssh-add \S+locked/,
      'public-half': /is a public key/,
      askpass: /cannot be used directly/,
    }
    for (const [name, message] of Object.entries(cases)) {
      await t.rejects(homeOn({ ...target, key: at(name) }), { ...REFUSED, message })
    }
    await t.rejects(homeOn(target), { ...REFUSED, message: /No agent is in use/ })
  })

  t.test('uses the agent, unless IdentitiesOnly or IdentityAgent rules it out', async (t) => {
    await startAgent(t, ['1', 'rsa'])
    t.equal(await homeOn(target), server.home)
    const { SSH_AUTH_SOCK } = process.env
    for (const config of [`IdentitiesOnly yes\nIdentityFile ${at('1')}`, 'IdentityAgent none']) {
      newHome(t, { '.ssh/config': config })
      Object.assign(process.env, { SSH_AUTH_SOCK })
      await t.rejects(homeOn(target), REFUSED)
    }
    newHome(t, { '.ssh/config': `IdentityAgent ${SSH_AUTH_SOCK}` })
    t.equal(await homeOn(target), server.home)
  })

  t.test('picks the named key out of an agent that holds more than the server lets it try', async (t) => {
    await startAgent(t, [...wrong, 'locked'])
    await t.rejects(homeOn(target), { ...REFUSED, message: /no more attempts/ })
    for (const name of ['locked', 'public-half']) t.equal(await homeOn({ ...target, key: at(name) }), server.home)
  })

  t.test('continues past an agent that is gone', async (t) => {
    newHome(t, { '.ssh/config': `IdentityFile ${at('locked')}\nIdentityFile ${key}` })
    process.env.SSH_AUTH_SOCK = at('no-agent')
    t.equal(await homeOn(target), server.home)
    await t.rejects(homeOn({ ...target, user: 'nobody-at-all' }), {
      ...REFUSED,
      message: /agent at \S+no-agent failed/,
    })
  })
})
