import fs from 'node:fs'
import path from 'node:path'
import t from 'tap'
import { readJournal } from 'stepbook'
import { isRunning, pidsIn } from '../support/processes.js'
import { needs } from '../support/programs.js'
import { flowOf } from '../support/project.js'
import { GATE, kill, laptop, startBox, stepIds } from '../support/remote.js'
import { ROOMY, scratch, until } from '../support/run.js'
import { cuttableProxy } from '../support/sshd.js'

/** A command with a child that has left its session and ignores TERM. Both write their pids. */
const STUBBORN = `stepbook.exec('child', ['sh', '-c', 'trap "" TERM; setsid sleep 600 & echo $! >> "$0"; echo $$ >> "$0"; wait', input.at + '/pids'])`

await t.test('out there', needs('git', 'ssh-keygen', 'setsid'), async (t) => {
  const box = await startBox(t)
  const begin = (t, body, targets = { box: box.target }) => {
    const at = scratch(t)
    const p = laptop(t, { 'flow.ts': flowOf(body, GATE) }, targets)
    const open = (name) => fs.writeFileSync(path.join(at, name), '')
    const status = async (id) => (await p.must(['remote', 'status', id, '--json'])).json
    return { ...p, at, open, status, input: ['--set', `at=${at}`] }
  }

  await t.test('a run outlives a cut link, and its log continues with no gap or repeat', async (t) => {
    const proxy = await cuttableProxy(t, box.target.port)
    const body = `for (const name of ['a', 'b', 'c']) await step(name, () => gate(input.at + '/' + name))`
    const p = begin(t, body, { box: { ...box.target, port: proxy.port } })
    p.open('a')
    await p.handOff('link', p.input)
    const logs = p.start(['remote', 'logs', 'link', '-f', '--json'])
    await until(() => logs.output.stdout.includes('"type":"step"'))

    proxy.cut()
    await until(() => logs.output.stderr.includes('box is unreachable, retrying'))
    t.match(await p.status('link'), { status: 'unreachable' })
    const elsewhere = await p.cli(['remote', 'fetch', 'link'])
    t.match(elsewhere, { code: 1 }, 'a box that does not answer keeps its run')
    p.open('b')
    await p.untilThere('link', ({ type, id }) => type === 'step' && id === 'b')

    proxy.restore()
    await until(() => logs.output.stderr.includes('answers again'))
    t.match(
      (await p.must(['remote', 'fetch', 'link'])).json,
      { target: 'box', status: 'running' },
      'a fetch takes a copy',
    )
    t.same(stepIds(await p.records('link')), ['a', 'b'])
    p.open('c')
    const { code, stdout } = await logs.done
    t.equal(code, 0)
    t.equal(stdout, fs.readFileSync(path.join((await p.away('link')).folder, 'journal.ndjson'), 'utf8'))
  })

  await t.test('the watchdog ends a busy loop and its children at the deadline, and says why', async (t) => {
    // The short deadline begins only once the run is there, so the handoff takes none of it.
    const body = `await ask('go', 'Go?'); ${STUBBORN}; while (fs.readFileSync(input.at + '/pids', { encoding: 'utf8', flag: 'a+' }).split('\\n').length < 3) await wait(20); await step('spin', () => { for (;;); })`
    const p = begin(t, body)
    await p.handOff('busy', p.input)
    await p.ended('busy')
    const { json } = await p.must(['remote', 'resume', 'busy', '--answer', 'go=yes', '--max-hours', String(10 / 3600)])
    const pids = await pidsIn(path.join(p.at, 'pids'), 2)
    const end = await p.untilThere('busy', ({ status }) => status === 'interrupted')
    t.equal(end.reason, `the deadline of ${json.deadline} has passed`)
    t.ok(end.at > json.deadline)
    t.same(pids.filter(isRunning), [])
    t.match(await p.status('busy'), { status: 'interrupted', reason: end.reason, warnings: 1 })
    await until(() => box.processes(box.stays('busy')[0]).length === 0)
  })

  await t.test('kill ends all that a run started, leaves the host up, and the run resumes', async (t) => {
    const body = `await step('first', () => 1); if (!fs.existsSync(input.at + '/pids')) await ${STUBBORN}; return 'done'`
    const p = begin(t, body)
    await p.handOff('killed', p.input)
    const pids = await pidsIn(path.join(p.at, 'pids'), 2)
    t.match(await p.cli(['remote', 'resume', 'killed']), { code: 2, stderr: /is running/ })
    const { json } = await p.must(['remote', 'kill', 'killed'])
    t.match(json, { status: 'interrupted', reason: /remote kill/, step: 'child' })
    t.same([pids.filter(isRunning), box.processes(box.stays('killed')[0])], [[], []])

    await p.must(['remote', 'resume', 'killed'])
    t.equal((await p.untilThere('killed', ({ status }) => status === 'completed')).output, 'done')
  })

  await t.test('a runner that dies is crashed, and one whose watchdog dies stops', async (t) => {
    const p = begin(t, `await step('wait', (_, { signal }) => gate(input.at + '/never', signal))`)
    const pidOf = (role) => parseInt(box.processes(` ${role} dies `)[0])
    await p.handOff('dies', p.input)
    kill(pidOf('run'))
    t.match(await p.untilThere('dies', ({ type }) => type === 'warn'), { code: 'runner_died', message: /SIGKILL/ })
    await until(async () => (await p.status('dies')).status === 'crashed')

    await p.must(['remote', 'resume', 'dies'])
    kill(pidOf('watch'))
    t.match(await p.ended('dies'), { status: 'interrupted', reason: 'its watchdog was killed' })
  })

  await t.test('a handoff that dies at any stage leaves one owner, and can be repeated', async (t) => {
    const p = begin(
      t,
      `await step('once', () => fs.appendFileSync(input.at + '/effects', 'x')); return ask('go', 'Go?')`,
    )
    t.equal((await p.cli(['--envelope', 'envelope.json', '--id', 'twice', ...p.input])).code, 4)
    const setup = `touch ${p.at}/setting-up; until [ -e ${p.at}/go ]; do sleep 0.1; done`
    const args = ['remote', 'handoff', '--run', 'twice', '--target', 'box', '--setup', setup, '--answer', 'go=yes']

    const early = p.start(args)
    await until(() => fs.existsSync(path.join(p.at, 'setting-up')))
    early.child.kill('SIGKILL')
    await until(() => box.stays('twice').length === 0 && box.processes(p.at).length === 0)
    t.equal((await p.cli(['resume', 'twice'])).code, 4, 'before the transfer is journaled, the run is still here')

    p.open('go')
    const late = p.start(args)
    const journal = path.join(p.folder('twice'), 'journal.ndjson')
    while (!fs.readFileSync(journal, 'utf8').includes('"handoff"')) await new Promise(setImmediate)
    late.child.kill('SIGKILL')
    t.match(await p.cli(['resume', 'twice']), { code: 2, stderr: /belongs to box/ })

    await p.must(args)
    await p.must(args)
    t.match(await p.ended('twice'), { status: 'completed', output: 'yes' })
    t.equal(box.stays('twice').length, 1)
    t.equal(fs.readFileSync(path.join(p.at, 'effects'), 'utf8'), 'x')
  })

  await t.test('ps shows orphans and lost runs, and an orphan can be killed', async (t) => {
    const own = { box: { ...box.target, root: path.join(box.root, 'ps') } }
    const body = `await step('wait', (_, { signal }) => gate(input.at + '/' + input.name, signal))`
    const p = begin(t, body, own)
    p.open('gone')
    for (const name of ['known', 'forgotten', 'gone']) await p.handOff(name, [...p.input, '--set', `name=${name}`])
    await p.ended('gone')
    await until(() => box.processes(' watch gone ').length === 0)
    fs.rmSync(path.dirname((await p.away('gone')).dir), { recursive: true })
    fs.rmSync(p.folder('forgotten'), { recursive: true })

    const { runs } = (await p.must(['remote', 'ps', '--json'])).json
    t.same(runs.map(({ id, status, orphan }) => `${id} ${status} ${orphan}`).sort(), [
      'forgotten running true',
      'gone lost false',
      'known running false',
    ])
    t.match((await p.must(['remote', 'kill', 'forgotten', '--target', 'box'])).json, { status: 'interrupted' })
    t.match((await p.must(['remote', 'ps'])).stdout, /forgotten +box +interrupted .* orphan\n/)
  })

  await t.test('nothing that is fetched is written outside the run, or rewrites its past', async (t) => {
    const body = `await step('plant', (_, { runFolder }) => {
        fs.mkdirSync('out'); fs.symlinkSync(input.at, 'out/link'); fs.writeFileSync('out/..odd\\nname', 'x')
        fs.symlinkSync('/etc/hostname', runFolder + '/stolen')
      })`
    const at = scratch(t, { 'envelope.json': '' })
    const envelope = { ...ROOMY, artifacts: ['out', '../*', '/etc/hostname'] }
    const p = laptop(t, { 'flow.ts': flowOf(body), 'envelope.json': envelope }, { box: box.target })
    await p.handOff('planted', ['--set', `at=${at}`])
    await p.ended('planted')
    const { folder } = await p.away('planted')
    await until(() => box.processes(' watch planted ').length === 0)

    const journal = path.join(folder, 'journal.ndjson')
    const honest = fs.readFileSync(journal, 'utf8')
    fs.writeFileSync(journal, honest.replace('"max_rounds":', '"max_rounds":9'))
    t.match(await p.cli(['remote', 'fetch', 'planted']), { code: 1, stderr: /does not extend the one here/ })
    fs.writeFileSync(journal, honest)

    // A link that is here already is replaced, and not written through.
    fs.symlinkSync(at, path.join(p.folder('planted'), 'logs'))
    t.match((await p.must(['remote', 'fetch', 'planted'])).stderr, /are links.*: out\/link/)
    t.same(fs.readdirSync(at), ['envelope.json'])
    t.same(fs.readdirSync(path.join(p.folder('planted'), 'artifacts'), { recursive: true }), ['out', 'out/..odd\nname'])
    t.notOk(fs.existsSync(path.join(p.folder('planted'), 'stolen')))
    t.same(stepIds(await readJournal(p.folder('planted'))), ['plant'])
  })
})
