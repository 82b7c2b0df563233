import { execFileSync } from 'node:child_process'
import { once } from 'node:events'
import fs from 'node:fs'
import net from 'node:net'
import path from 'node:path'
import { exec, readJournal } from 'stepbook'
import t from 'tap'
import { CHECKOUT, cleanEnv, cli, launch } from '../support/cli.js'
import { isRunning } from '../support/processes.js'
import { needs } from '../support/programs.js'
import { harness, ROOMY, scratch, until, writeFiles } from '../support/run.js'
import { scripts, setEnv } from '../support/tools.js'

const FLOW = `import { exec } from 'stepbook'\nexport default () => exec('try', ['sh', 'try.sh'], { sandbox: true })\n`

/** Runs a script in the sandbox, and returns its output. */
async function inside(run, script, options, id = 'test') {
  // tap has every Node that a test starts load its hooks, which lie outside the sandbox.
  const argv = ['sh', '-c', `unset NODE_OPTIONS; ${script}`]
  const { output, error } = await run.run(() => exec('try', argv, { sandbox: true, ...options }), { id })
  if (error) throw error
  return output.stdout
}

async function listen(t, address) {
  const server = net.createServer((socket) => socket.end('reached')).listen(address)
  t.teardown(() => server.close())
  await once(server, 'listening')
  return server
}

const connect = (...addresses) =>
  `node -e 'for (const address of ${JSON.stringify(addresses)})
    net.connect(address).on("error", () => console.log("refused")).pipe(process.stdout)'`

t.test('a command cannot read a planted secret, wherever it is', needs('bwrap'), async (t) => {
  const home = scratch(t, { '.ssh/id_ed25519': 'PLANTED', 'notes.txt': 'PLANTED' })
  const elsewhere = scratch(t, { file: 'PLANTED' })
  setEnv(t, { HOME: home, UNLISTED: 'PLANTED' })
  const files = { '.env': 'PLANTED', 'deep/er/site.key': 'PLANTED', 'labels/y': 'PLANTED', '.env.example': 'open\n' }
  const run = harness(t, { files })
  fs.symlinkSync(path.join(elsewhere, 'file'), path.join(run.workspace, 'link'))
  const script = `cat .env .env.example deep/er/* labels/y link ~/notes.txt ~/.ssh/* ${elsewhere}/file /proc/*/environ`
  const seen = await inside(run, script, { sandbox: { hide: ['labels'] } })
  t.match(seen, /^open\n.*PATH=/s)
  t.notMatch(seen, 'PLANTED')
})

t.test('only the workspace keeps what a command writes', needs('bwrap'), async (t) => {
  const [home, elsewhere, data] = [scratch(t), scratch(t), scratch(t, { file: 'data\n' })]
  setEnv(t, { HOME: home })
  const run = harness(t, {
    files: { '.git/config': '', 'sub/.git/config': '' },
    envelope: { sandbox: { read: [data] } },
  })
  const targets = `made /tmp/made ~/made ${elsewhere}/made ${data}/made /made .git/config sub/.git/config`
  const written = await inside(run, `cat ${data}/file; for f in ${targets}; do (echo x > $f) && echo $f; done`)
  t.same(written.trim().split('\n'), ['data', 'made', '/tmp/made', `${home}/made`])
  t.same(
    [home, elsewhere].flatMap((folder) => fs.readdirSync(folder)),
    [],
  )
  t.ok(fs.existsSync(path.join(run.workspace, 'made')))
})

t.test("a command has no capabilities, and cannot write the kernel's settings", needs('bwrap'), async (t) => {
  const script = 'grep CapEff /proc/self/status; test -w /proc/sys/kernel/core_pattern || echo read-only'
  t.match(await inside(harness(t), script), /^CapEff:\s0+\nread-only\n$/)
})

t.test(
  'a command cannot reach a loopback server, unless the envelope gives it the network',
  needs('bwrap'),
  async (t) => {
    const { port } = (await listen(t, { host: '127.0.0.1', port: 0 })).address()
    const script = connect({ host: '127.0.0.1', port })
    const networked = () => harness(t, { envelope: { sandbox: { network: true } } })
    t.equal(await inside(harness(t), script), 'refused\n')
    t.equal(await inside(networked(), script), 'reached')
    t.equal(await inside(networked(), script, { sandbox: { network: false } }), 'refused\n')

    const loosened = harness(t)
    t.equal(await inside(loosened, script, { sandbox: { network: true } }), 'refused\n')
    t.same(await loosened.warnings(), ['sandbox_not_loosened'])
  },
)

t.test("a command cannot connect to the host's sockets, even in folders that it sees", needs('bwrap'), async (t) => {
  const run = harness(t, { files: { 'node_modules/file': '' } })
  const sockets = [run.workspace, path.join(run.workspace, 'node_modules'), scratch(t)].map((folder) =>
    path.join(folder, 's'),
  )
  await Promise.all(sockets.map((socket) => listen(t, socket)))
  t.equal(await inside(run, connect(...sockets)), 'refused\n'.repeat(3))
})

t.test("the envelope's write paths and variables are granted", needs('bwrap'), async (t) => {
  setEnv(t, { LISTED: 'yes', UNLISTED: 'no' })
  const cache = scratch(t)
  const run = harness(t, { envelope: { sandbox: { write: [cache, path.join(cache, 'gone')], env: ['LISTED'] } } })
  await inside(run, `echo "$LISTED,$UNLISTED,$OWN" > ${cache}/file`, { env: { OWN: 'own' } })
  t.equal(fs.readFileSync(path.join(cache, 'file'), 'utf8'), 'yes,,own\n')
  t.same(await run.warnings(), ['sandbox_path_missing'])
})

t.test('a command cannot expose a protected file by moving its folder', needs('bwrap'), async (t) => {
  const run = harness(t, { files: { 'data/test/labels': 'PLANTED', 'config/.env': 'PLANTED' } })
  const sh = (script) => exec('try', ['sh', '-c', script], { sandbox: { hide: ['data/test/labels'] } })
  const { output } = await run.run(async () => {
    await sh('mv data/test data/moved; mv data moved; mv config node_modules; touch data/new')
    return sh('grep -r PLANTED .; ls data')
  })
  t.equal(output.stdout, 'new\ntest\n')
})

t.test('a symbolic link that a model could have made grants no access', needs('bwrap'), async (t) => {
  const elsewhere = scratch(t, { 'bin/file': 'PLANTED', 'include/file': 'PLANTED' })
  const linked = () => {
    const run = harness(t, { files: { '.venv/pyvenv.cfg': '' } })
    fs.symlinkSync(path.join(elsewhere, 'bin'), path.join(run.workspace, '.venv/bin'))
    return run
  }
  t.equal(await inside(linked(), `cat .venv/bin/file ${elsewhere}/*/file`), '')
  await t.rejects(inside(linked(), 'true', { sandbox: { read: ['.venv/bin'] } }), { code: 'bad_sandbox_path' })
})

t.test('a bwrap that a model could have put on the path is not the one that runs', needs('bwrap'), async (t) => {
  const run = harness(t)
  scripts(t, { 'node_modules/.bin/bwrap': 'echo planted' }, run.workspace)
  setEnv(t, { PATH: `${run.workspace}/node_modules/.bin:${process.env.PATH}` })
  t.equal(await inside(run, 'echo real'), 'real\n')
})

t.test('a sandboxed command gets its TERM, and its CPU time is recorded', needs('bwrap'), async (t) => {
  const run = harness(t)
  const burn = `node -e 'while (process.cpuUsage().user < 200000);'`
  t.equal(
    await inside(run, `trap "echo saved; exit" TERM; ${burn}; sleep 600 & wait`, { timeoutSeconds: 2 }),
    'saved\n',
  )
  t.match(await run.step('try'), { sandbox: 'bubblewrap', output: { timedOut: true } })
  t.ok((await run.step('try')).cpu_seconds >= 0.15)
})

t.test('a program or a cwd that the sandbox does not show is an error that says so', needs('bwrap'), async (t) => {
  const elsewhere = scripts(t, { tool: 'true' })
  const { error } = await harness(t).run(() => exec('try', [path.join(elsewhere, 'tool')], { sandbox: true }))
  t.match(error, { code: 'no_such_program', message: 'under "read"' })
  await t.rejects(inside(harness(t), 'true', { cwd: elsewhere }), {
    code: 'no_such_cwd',
    message: /outside the sandbox/,
  })
})

const LAYOUTS = {
  'inside the workspace': { own: 'project/flows', args: [] },
  'outside the workspace': { own: 'flows', args: ['--dir', '../runs'] },
  'at the top of the workspace': { own: 'project', args: ['--dir', '.'] },
}
for (const [name, { own, args }] of Object.entries(LAYOUTS)) {
  t.test(`the journal, the envelope and the flow are safe when they are ${name}`, needs('bwrap'), async (t) => {
    const home = scratch(t, { [`${own}/envelope.json`]: ROOMY, [`${own}/flow.ts`]: FLOW })
    const [cwd, folder] = [path.join(home, 'project'), path.join(home, own)]
    const journal = path.resolve(cwd, args[1] ?? '.stepbook', 'runs/test/journal.ndjson')
    const script = `for f in ${journal} ${folder}/envelope.json; do cat $f; done
      for f in ${journal} ${folder}/envelope.json ${folder}/flow.ts; do echo x >> $f; rm -f $f; done
      mv ${path.dirname(journal)} moved; mv ${folder} moved; echo ran`
    writeFiles(cwd, { 'try.sh': script })
    const { json } = await cli(['--envelope', `${folder}/envelope.json`, '--id', 'test', ...args], {
      cwd,
      env: { HOME: home },
    })
    t.equal(json.stdout, 'ran\n')
    t.equal((await readJournal(journal)).at(-1).status, 'completed')
    t.same(JSON.parse(fs.readFileSync(path.join(folder, 'envelope.json'))), ROOMY)
    t.equal(fs.readFileSync(path.join(folder, 'flow.ts'), 'utf8'), FLOW)
  })
}

t.test('toolchains under home work, and show nothing else of it', needs('bwrap'), async (t) => {
  const home = scratch(t, {
    '.nvm/v20/lib/node_modules/helper': 'from nvm\n',
    'python/3.12/include/helper': 'from python\n',
    '.cargo/credentials.toml': 'PLANTED',
    '.local/include/file': '',
    '.local/share/keyring': 'PLANTED',
  })
  const bodies = {
    '.nvm/v20/bin/npx': 'cat ~/.nvm/v20/lib/node_modules/helper',
    'python/3.12/bin/python3.12': 'cat ~/python/3.12/include/helper',
    '.cargo/bin/cargo': 'echo from cargo',
    '.local/bin/uv': 'echo from local',
  }
  scripts(t, bodies, home)
  fs.symlinkSync('v20', path.join(home, '.nvm/current'))
  setEnv(t, { HOME: home, PATH: `${home}/.nvm/current/bin:${home}/.cargo/bin:${home}/.local/bin:/usr/bin:/bin` })
  const run = harness(t, { files: { '.venv/bin/activate': '' } })
  fs.symlinkSync(path.join(home, 'python/3.12/bin/python3.12'), path.join(run.workspace, '.venv/bin/python3'))
  const seen = await inside(run, 'npx; python3; cargo; uv; grep -r PLANTED ~')
  t.equal(seen, 'from nvm\nfrom python\nfrom cargo\nfrom local\n')
})

t.test('it works for a user who is not root, with a Node under home', needs('bwrap'), async (t) => {
  const home = scratch(t, {
    'project/envelope.json': ROOMY,
    'project/flow.ts': FLOW,
    'project/closed/.env': 'PLANTED',
    'project/listed/.env': 'PLANTED',
    'project/try.sh': 'chmod 700 closed; cat closed/.env; node -p process.execPath; id -u',
  })
  const node = path.join(home, 'bin/node')
  fs.cpSync(process.execPath, node)
  const isRoot = process.getuid() === 0
  const uid = isRoot ? 65534 : process.getuid()
  if (isRoot) {
    // The checkout may lie where that user cannot read it.
    execFileSync('cp', ['-r', '--parents', 'bin', 'dist/bundle', 'package.json', home], { cwd: CHECKOUT })
    execFileSync('chown', ['-R', `${uid}`, home])
  }
  const cwd = path.join(home, 'project')
  fs.chmodSync(path.join(cwd, 'closed'), 0)
  // Another user's folder, which this one may list but not enter.
  if (isRoot) fs.chownSync(path.join(cwd, 'listed'), 0, 0)
  fs.chmodSync(path.join(cwd, 'listed'), 0o744)
  const env = cleanEnv({ HOME: home, PATH: `${home}/bin:/usr/bin:/bin` })
  const args = [path.join(isRoot ? home : CHECKOUT, 'bin/run.js'), '--envelope', 'envelope.json', '-q']
  const { stdout } = JSON.parse(execFileSync('env', ['-u', 'NODE_OPTIONS', node, ...args], { cwd, env, uid }))
  fs.chmodSync(path.join(cwd, 'closed'), 0o700)
  t.equal(stdout, `${node}\n${uid}\n`)
})

t.test('a sandboxed command dies with the runner', needs('bwrap', 'pgrep', 'ps'), async (t) => {
  const cwd = scratch(t, {
    'envelope.json': ROOMY,
    'flow.ts': FLOW,
    'try.sh': 'exec sh "$PWD/wait.sh"',
    'wait.sh': 'touch up; sleep 600; :',
  })
  const { child } = launch(['--envelope', 'envelope.json'], { cwd })
  await until(() => fs.existsSync(path.join(cwd, 'up')))
  const pids = execFileSync('pgrep', ['-f', `${cwd}/wait.sh`], { encoding: 'utf8' }).match(/\d+/g)
  t.same(pids.filter(isRunning), pids)
  child.kill('SIGKILL')
  await until(() => !pids.some(isRunning))
})

t.test('the library path reaches the command, and never bubblewrap itself', needs('bwrap'), async (t) => {
  // A bubblewrap that looked here would fail to start.
  const run = harness(t, { files: { 'libcap.so.2': 'not a library' } })
  setEnv(t, { LD_LIBRARY_PATH: `${run.workspace}:` })
  t.equal(await inside(run, 'echo "$LD_LIBRARY_PATH"'), `${run.workspace}:\n`)
})

t.test(
  'a secret file is hidden when it is a link, and such a link cannot blank a read-only file',
  needs('bwrap'),
  async (t) => {
    const run = harness(t, { files: { 'config/dev': 'PLANTED', 'tests/check': 'check\n' } })
    fs.symlinkSync('config/dev', path.join(run.workspace, '.env'))
    fs.symlinkSync('tests/check', path.join(run.workspace, 'a.key'))
    t.equal(await inside(run, 'cat .env tests/check', { sandbox: { read: ['tests'] } }), 'check\n')
  },
)

t.test('a path that is not UTF-8 stops a command only if a secret is there', needs('bwrap'), async (t) => {
  const holding = (name) => {
    const run = harness(t)
    const folder = Buffer.concat([Buffer.from(run.workspace), Buffer.from('/café', 'latin1')])
    fs.mkdirSync(folder)
    fs.writeFileSync(Buffer.concat([folder, Buffer.from(`/${name}`)]), 'text')
    return run
  }
  t.equal(await inside(holding('notes'), 'cat caf*/notes'), 'text')
  await t.rejects(inside(holding('.env'), 'cat caf*/.env'), { code: 'bad_sandbox_path', message: /not UTF-8/ })
})

t.test("root is warned that the sandbox cannot write another user's workspace", needs('bwrap'), async (t) => {
  if (process.getuid() !== 0) return t.pass('only root can give a folder away')
  const run = harness(t)
  fs.chmodSync(run.workspace, 0o755)
  fs.chownSync(run.workspace, 65534, 65534)
  t.equal(await inside(run, 'touch made || echo denied'), 'denied\n')
  t.same(await run.warnings(), ['sandbox_not_owner'])
})

t.test(
  'more secret files than bubblewrap can hide is an error, and hiding their folder fixes it',
  needs('bwrap'),
  async (t) => {
    const run = harness(t, { files: { 'keys/first.key': '' } })
    const key = (name) => path.join(run.workspace, 'keys', `${name}.key`)
    for (let index = 0; index < 3000; index++) fs.linkSync(key('first'), key(index))
    await t.rejects(inside(run, 'true'), { code: 'bad_sandbox_path', message: /keys\/.*under "hide"/ })
    t.equal(await inside(run, 'echo ran', { sandbox: { hide: ['keys'] } }, 'hidden'), 'ran\n')
  },
)

t.test('a sandboxed script can write to its output by name', needs('bwrap'), async (t) => {
  t.equal(await inside(harness(t), 'echo named >/dev/stdout'), 'named\n')
})
