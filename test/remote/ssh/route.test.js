import { execFileSync } from 'node:child_process'
import fs from 'node:fs'
import os from 'node:os'
import path from 'node:path'
import t from 'tap'
import { routeTo } from '#lib/remote/ssh/route.js'
import { needs } from '../../support/programs.js'
import { scratch, writeFiles } from '../../support/run.js'
import { writePrograms } from '../../support/scripts.js'
import { homeOn, newHome } from '../../support/ssh-user.js'
import { startSshd } from '../../support/sshd.js'

const { PATH } = process.env
const route = (host, fields, options) => routeTo({ name: 'box', host, ...fields }, options)
const pathOf = (program) =>
  execFileSync('/bin/sh', ['-c', `command -v ${program}`], { env: { PATH } })
    .toString()
    .trim()

/** What the real `ssh -G` prints for a keyword. */
function opensshOn(alias) {
  const args = ['-TG', '-F', path.join(process.env.HOME, '.ssh/config'), alias]
  const lines = execFileSync(pathOf('ssh'), args, { encoding: 'utf8' })
  return (keyword) => [...lines.matchAll(new RegExp(`^${keyword} (.*)`, 'gm'))].map(([, value]) => value)
}

function usePath(t, value) {
  process.env.PATH = value
  t.teardown(() => (process.env.PATH = PATH))
}

async function noted(host) {
  const notes = []
  return { ...(await route(host, {}, { onNote: (note) => notes.push(note) })), notes }
}

/** A test of what holds both for a user who has `ssh` and for one who does not. */
function eitherWay(name, body) {
  t.test(`${name}, with ssh`, needs('ssh'), body)
  t.test(`${name}, without ssh`, needs('ssh'), (t) => {
    usePath(t, scratch(t))
    return body(t)
  })
}

async function assertSameAsOpenssh(t, aliases) {
  for (const alias of aliases) {
    const { host, user, port, keyFiles, identitiesOnly, notes } = await noted(alias)
    const ours = [[host], [user], [String(port)], keyFiles, [identitiesOnly ? 'yes' : 'no']]
    const theirs = ['hostname', 'user', 'port', 'identityfile', 'identitiesonly'].map(opensshOn(alias))
    t.same([ours, notes], [theirs, []], alias)
  }
}

eitherWay('a configuration is read as OpenSSH reads it', async (t) => {
  const home = newHome(t)
  writeFiles(home, {
    '.ssh/config': `# Machines
Include ${home}/.ssh/conf.d/*.conf ${home}/.ssh/absent
Host gpu? !gpu9
  hostname %h.Example.test # the lab
  Port=2200
  IdentityFile "/keys/with space"
Host "quoted" nested
\tUser = inner
  Include nested
  Port 2300
Match host *.EXAMPLE.test !user root-of-all
  User matched
  IdentitiesOnly yes
Match originalhost=probe,gpu2 exec "test %n = probe"
  Port 2400
  HostKeyAlias probed
Host *
  User fallback
  Port 22
  IdentityFile /keys/last
  IdentityFile /keys/last
`,
    '.ssh/conf.d/b.conf': 'Host first\n  HostName from-b.test\n  Port 2\n',
    '.ssh/conf.d/a.conf': 'Host first\r\n  HostName from-a.test\r\n',
    '.ssh/nested': 'HostName nested.test\nHost nothing\n  Port 1\n',
  })
  await assertSameAsOpenssh(t, ['gpu1', 'gpu2', 'gpu', 'gpu9', 'first', 'quoted', 'nested', 'probe', 'other'])
})

eitherWay('quotes, escapes and comments are read as OpenSSH reads them', async (t) => {
  const config = String.raw`Host 'one' t"w"o #three
  User a#b # comment with "a quote
  IdentityFile /keys/escaped\ space
  IdentityFile '/keys/single "quoted"'
  IdentityFile "/keys/it's # \"here\""
  IdentityFile /keys/"half "'and half'
  IdentityFile /keys/back\slash\\es
  IdentityFile "/keys/kept\ in quotes"
  IdentityFile=/keys/a=b
Host *
  IdentityFile /keys/last
`
  newHome(t, { '.ssh/config': config })
  await assertSameAsOpenssh(t, ['one', 'two', 'three'])
})

eitherWay('Match final and CanonicalizeHostname bring a second pass, under the real name', async (t) => {
  const rest = `Host gpu\n HostName 127.0.0.2\n User first\nHost 127.0.0.2\n Port 2\nHost *\n IdentityFile /key\n`
  for (const start of [
    'Match final host 127.*\n User late\n IdentityFile /late\n HostName ignored.test',
    'Match final all',
    'Match canonical\n Port 3',
    'CanonicalizeHostname yes\nMatch canonical\n IdentitiesOnly yes',
  ]) {
    newHome(t, { '.ssh/config': `${start}\n${rest}`.replace('Match final all', 'Match final all\n') })
    await assertSameAsOpenssh(t, ['gpu', '127.0.0.3'])
  }
})

eitherWay('times take units', async (t) => {
  const times = async (config) => {
    newHome(t, { '.ssh/config': config })
    const { connectSeconds, keepalive } = await route('gpu')
    return [connectSeconds, keepalive.seconds]
  }
  t.same(await times('ConnectTimeout 2m\nServerAliveInterval 1H1m5'), [120, 3665])
  t.same(await times('ConnectTimeout none\nBatchMode yes'), [30, 10])
})

eitherWay('tokens stand for what they do in OpenSSH', async (t) => {
  const tokens = '/%C-%L-%l-%i-%k-%n-%h-%p-%r-%u-%%h'
  const paths = ['ControlPath', 'IdentityFile', 'IdentityAgent', 'UserKnownHostsFile'].map((key) => `${key} ${tokens}`)
  newHome(t, { '.ssh/config': ['HostName real.test', 'Port 2', 'User me', 'HostKeyAlias Lab', ...paths].join('\n') })
  const expected = opensshOn('gpu')('controlpath')
  const { keyFiles, agent, userKnownHosts } = await route('gpu')
  t.same([keyFiles, [agent], userKnownHosts], [expected, expected, expected])
})

eitherWay('the target wins over the configuration, whose paths start from HOME', async (t) => {
  const home = newHome(t, {
    '.ssh/config': 'Include more\r\n',
    '.ssh/more': 'User them\nPort 1\nIdentityFile ~/%r-%h-%p\nUserKnownHostsFile %d/a "~/b c"\nIdentityAgent ${HOME}/d',
  })
  t.has(await route('gpu', { user: 'me', port: 2, key: '/key' }), {
    user: 'me',
    port: 2,
    knownAs: '[gpu]:2',
    keyFiles: ['/key', `${home}/me-gpu-2`],
    userKnownHosts: [`${home}/a`, `${home}/b c`],
    agent: `${home}/d`,
  })
  const other = newHome(t, { '.ssh/config': 'Port 1' })
  const { keyFiles, userKnownHosts } = await route('gpu')
  t.same([keyFiles, userKnownHosts], [[], [`${other}/.ssh/known_hosts`, `${other}/.ssh/known_hosts2`]])
})

eitherWay('jump hosts are taken in order, and the first may have its own', async (t) => {
  newHome(t, {
    '.ssh/config': `Host gpu\n ProxyJump a,me@b:2,[::1]:3\n ProxyCommand later\nHost a b\n ProxyJump ssh://gate\nHost near\n ProxyJump none`,
  })
  const hops = (hop) => (hop ? [...hops(hop.via), `${hop.host} ${hop.port}`] : [])
  const gpu = await route('gpu')
  t.same(hops(gpu), ['gate 22', 'a 22', 'b 2', '::1 3', 'gpu 22'])
  t.equal(gpu.via.via.user, 'me')
  t.same(hops(await route('near')), ['near 22'])
})

eitherWay('what cannot be honoured is refused by name', async (t) => {
  const cases = {
    'ProxyCommand nc %h %p': /gives gpu a ProxyCommand/,
    'ProxyJump gate': /ProxyJump goes in a circle through gate/,
    'Include config': /Include goes in a circle/,
    'Port none': /the port of gpu is "none"/,
    'IdentityFile %z': /no value for %z/,
    '\nIdentityFile "/key': /config:2: a quote is not closed/,
    'ConnectTimeout soon': /ConnectTimeout is "soon"/,
    'Match weather fine\n Port 2': /"Match weather"/,
  }
  for (const [config, message] of Object.entries(cases)) {
    newHome(t, { '.ssh/config': config })
    await t.rejects(route('gpu'), { code: 'ssh_config', message })
  }
  newHome(t, { '.ssh/config': 'Match tagged x\n ForwardX11 yes\nHost other\n ProxyCommand nc\n' })
  t.equal((await route('gpu')).port, 22, 'but not where it makes no difference')
})

t.test('a file that ssh rejects is still read, with its complaint', needs('ssh'), async (t) => {
  for (const config of ['\uFEFFPort 2', 'FromANewerVersion yes\nPort 2']) {
    newHome(t, { '.ssh/config': config })
    t.match(await noted('gpu'), { port: 2, notes: [/"ssh -G" failed.*line 1: Bad configuration option/] })
  }
})

t.test(
  'CanonicalDomains are searched by ssh, and their loss is noted without it',
  needs('ssh', 'unshare'),
  async (t) => {
    const config = `CanonicalizeHostname yes\nCanonicalDomains other.test lab.test\nCanonicalizeFallbackLocal no
Host *.lab.test\n User lab`
    const home = newHome(t, { '.ssh/config': config, hosts: '127.0.0.1 gpu.lab.test.\n', nsswitch: 'hosts: files\n' })
    // The real ssh, with no network and with names of the test's own.
    const mounts = `mount --bind ${home}/hosts /etc/hosts && mount --bind ${home}/nsswitch /etc/nsswitch.conf`
    const ssh = `exec unshare --map-root-user --net --mount sh -c '${mounts} && exec "$0" "$@"' ${pathOf('ssh')} "$@"`
    usePath(t, `${writePrograms(home, { ssh })}:${PATH}`)
    t.match(await noted('gpu'), { host: 'gpu.lab.test', knownAs: 'gpu.lab.test', user: 'lab', notes: { length: 0 } })
    await t.rejects(route('absent'), { code: 'unreachable', message: /Could not resolve host "absent"/ })

    usePath(t, scratch(t))
    t.match(await noted('gpu'), { host: 'gpu', notes: [/CanonicalDomains needs an ssh program/] })
  },
)

t.test("a project's own ssh is not run, and the system's is, even from the root", needs('ssh'), async (t) => {
  const home = newHome(t, { '.ssh/config': 'FromANewerVersion yes' })
  const [cwd, project] = [process.cwd(), scratch(t)]
  usePath(t, `${writePrograms(project, { ssh: `: > ${home}/ran` })}:${PATH}`)
  t.teardown(() => process.chdir(cwd))
  process.chdir(project)
  t.match((await noted('gpu')).notes, [/Bad configuration option/])
  t.notOk(fs.existsSync(`${home}/ran`))
  usePath(t, PATH)
  process.chdir('/')
  t.match((await noted('gpu')).notes, [/Bad configuration option/])
})

t.test('a connection that is aborted while ssh runs is interrupted', needs('ssh'), async (t) => {
  newHome(t, { '.ssh/config': 'Port 1' })
  const controller = new AbortController()
  const connecting = homeOn({ host: '127.0.0.1' }, { signal: controller.signal })
  controller.abort()
  await t.rejects(connecting, { code: 'unreachable', message: /interrupted/ })
})

t.test('such a configuration logs in, with ssh and without', needs('ssh', '/usr/sbin/sshd'), async (t) => {
  const { target, home } = await startSshd(t)
  newHome(t, {
    '.ssh/config': String.raw`Host lab
  HostName 127.0.0.1
  ConnectTimeout 2m
Match final host 127.0.0.1
  Port ${target.port}
  IdentityFile ~/my\ keys/%L#1
  UserKnownHostsFile '~/my keys/known'`,
    [`my keys/${os.hostname().split('.')[0]}#1`]: fs.readFileSync(target.key),
    'my keys/known': `[127.0.0.1]:${target.port} ${target.hostKey}\n`,
  })
  t.equal(await homeOn({ host: 'lab' }), home)
  usePath(t, scratch(t))
  t.equal(await homeOn({ host: 'lab' }), home)
  usePath(t, PATH)
})
