import { execFileSync } from 'node:child_process'
import path from 'node:path'
import t from 'tap'
import { routeTo } from '#lib/remote/ssh/route.js'
import { needs } from '../../support/programs.js'
import { writeFiles } from '../../support/run.js'
import { newHome } from '../../support/ssh-user.js'

const route = (host, fields) => routeTo({ name: 'box', host, ...fields })

t.test('a configuration is read as OpenSSH reads it', needs('ssh'), async (t) => {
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
  Include ${home}/.ssh/nested
  Port 2300
Match host *.example.test !user root-of-all
  User matched
  IdentitiesOnly yes
Match originalhost=probe,gpu2 exec "test %n = probe"
  Port 2400
  HostKeyAlias probed
Host *
  User fallback
  Port 22
  IdentityFile /keys/last
`,
    '.ssh/conf.d/b.conf': 'Host first\n  HostName from-b.test\n  Port 2\n',
    '.ssh/conf.d/a.conf': 'Host first\r\n  HostName from-a.test\r\n',
    '.ssh/nested': 'HostName nested.test\nHost nothing\n  Port 1\n',
  })
  for (const alias of ['gpu1', 'gpu2', 'gpu', 'gpu9', 'first', 'quoted', 'nested', 'probe', 'other']) {
    const lines = execFileSync('ssh', ['-TG', '-F', path.join(home, '.ssh/config'), alias], { encoding: 'utf8' })
    const theirs = (keyword) => [...lines.matchAll(new RegExp(`^${keyword} (.*)`, 'gm'))].map(([, value]) => value)
    const { host, user, port, keyFiles, identitiesOnly } = route(alias)
    const ours = [[host], [user], [String(port)], keyFiles, [identitiesOnly ? 'yes' : 'no']]
    t.same(ours, ['hostname', 'user', 'port', 'identityfile', 'identitiesonly'].map(theirs), alias)
  }
})

t.test('the target wins over the configuration, whose paths start from the home', async (t) => {
  const home = newHome(t, {
    '.ssh/config': '\uFEFFInclude more\r\n',
    '.ssh/more': 'User them\nPort 1\nIdentityFile ~/%r-%h-%p\nUserKnownHostsFile %d/a ~/b\nIdentityAgent ${HOME}/agent',
  })
  t.has(route('gpu', { user: 'me', port: 2, key: '/key' }), {
    user: 'me',
    port: 2,
    knownAs: '[gpu]:2',
    keyFiles: ['/key', `${home}/me-gpu-2`],
    userKnownHosts: [`${home}/a`, `${home}/b`],
    agent: `${home}/agent`,
  })
})

t.test('jump hosts are taken in order, and the first may have its own', async (t) => {
  newHome(t, {
    '.ssh/config': `Host gpu\n ProxyJump a,me@b:2,ssh://[::1]:3\n ProxyCommand later\nHost a b\n ProxyJump gate\nHost near\n ProxyJump none`,
  })
  const hops = (hop) => (hop ? [...hops(hop.via), `${hop.host} ${hop.port}`] : [])
  t.same(hops(route('gpu')), ['gate 22', 'a 22', 'b 2', '::1 3', 'gpu 22'])
  t.equal(route('gpu').via.via.user, 'me')
  t.same(hops(route('near')), ['near 22'])
})

t.test('what cannot be honoured is refused by name', async (t) => {
  const cases = {
    'ProxyCommand nc %h %p': /gives gpu a ProxyCommand/,
    'ProxyJump gate': /ProxyJump goes in a circle through gate/,
    'Include config': /Include goes in a circle/,
    'Port ssh': /the port of gpu is "ssh"/,
    'IdentityFile %C': /no value for %C/,
    'Match localnetwork 10.0.0.0/8\n Port 2': /"Match localnetwork"/,
  }
  for (const [config, message] of Object.entries(cases)) {
    newHome(t, { '.ssh/config': config })
    t.throws(() => route('gpu'), { code: 'ssh_config', message })
  }
  newHome(t, { '.ssh/config': 'Match tagged x\n ForwardX11 yes\nHost other\n ProxyCommand nc\n' })
  t.equal(route('gpu').port, 22, 'but not where it makes no difference')
})
