import { execFileSync } from 'node:child_process'
import fs from 'node:fs'
import path from 'node:path'
import t from 'tap'
import { needs } from '../../support/programs.js'
import { flowOf } from '../../support/project.js'
import { GATE, laptop, startBox, stepIds } from '../../support/remote.js'
import { ROOMY, scratch, writeFiles } from '../../support/run.js'
import { makeKey } from '../../support/sshd.js'

const ODD = `it's "$(touch pwned)" \`id\``
const SECRET = 'hunter2-hunter2-hunter2'

await t.test('a handoff', needs('git', 'ssh-keygen'), async (t) => {
  const box = await startBox(t)
  const targets = { box: { ...box.target, root: path.join(box.root, ODD) } }
  const plain = { box: box.target }

  await t.test('runs to its end there, and is fetched with its artifacts and commits', async (t) => {
    const body = `
      await stepbook.exec('work', ['sh', '-c', 'mkdir out; cp ready out/model.bin; echo 2 > n; git commit -qam two; echo 3 > n'])
      return step('look', () => [input.text, process.env.MY_TOKEN.length, 'OTHER_TOKEN' in process.env, process.cwd()])`
    const files = { 'flow.ts': flowOf(body), n: '1\n', '.gitignore': 'out/\nready\ndata/\n', 'data/big': 'x' }
    const env = { MY_TOKEN: SECRET, OTHER_TOKEN: 'other', OPENAI_API_KEY: 'sk-not-needed' }
    const p = laptop(t, { ...files, 'envelope.json': { ...ROOMY, artifacts: ['out/*.bin'] } }, targets, env)
    p.git('config', 'user.name', ODD)
    p.git('config', 'user.email', 'user@localhost')
    const head = p.git('rev-parse', 'HEAD')

    const sent = await p.handOff('a', [
      '--set',
      `text=${ODD}`,
      '--env',
      'MY_TOKEN',
      '--setup',
      'echo set-up | tee ready',
    ])
    t.match(sent.json, { id: 'a', target: 'box' })
    t.equal(Math.round((Date.parse(sent.json.deadline) - Date.now()) / 3.6e6), 72, 'the deadline is in 72 hours')
    t.match(sent.stderr, /Ignored paths are not sent, or only in part: data\/\n[^]*\n {2}set-up\n[^]*deadline/)
    t.match(await p.cli(['resume', 'a']), { code: 2, stderr: /belongs to box/ })
    t.match((await p.must(['ls', '--json'])).json, [{ id: 'a', status: 'remote', target: 'box' }])

    await p.ended('a')
    t.match((await p.must(['remote', 'status', '--json'])).json, { id: 'a', target: 'box', status: 'completed' })
    const fetched = await p.must(['remote', 'fetch', 'a'])
    t.match(fetched.json, { target: null, status: 'completed' })
    t.match(fetched.stderr, /are not sent, or only in part: ready\nThey are still in /)
    t.match(await p.cli(['remote', 'handoff', '--run', 'a', '--target', 'box']), { code: 2, stderr: /has completed/ })
    t.same((await p.must(['resume', 'a'])).json, [ODD, SECRET.length, false, (await p.away('a')).workspace])
    t.equal(p.read('.stepbook/runs/a/artifacts/out/model.bin'), 'set-up\n')
    t.match(p.read('.stepbook/runs/a/logs/runner.log'), /Run a completed/)
    t.equal(p.git('log', '-1', '--format=%s by %an on %P', 'refs/stepbook/a/head'), `two by ${ODD} on ${head}`)
    t.equal(p.git('show', 'refs/stepbook/a/workspace:n'), '3')
    t.same([p.git('status', '--porcelain'), p.git('rev-parse', 'HEAD')], ['', head], 'the checkout is as it was')
    t.match((await p.must(['show', 'a'])).stdout, /completed[^]*work/)

    const holding = (text) =>
      execFileSync('sh', ['-c', 'grep -rlF -- "$@" || true', 'sh', text, box.root, p.cwd, p.home])
    t.same(
      [SECRET, 'sk-not-needed'].map((text) => String(holding(text))),
      ['', ''],
      'no key is on any disk',
    )
    t.equal(String(execFileSync('find', [box.root, box.home, '-name', 'pwned'])), '')
  })

  await t.test('finishes a conversation that was interrupted here, with no step repeated and one budget', async (t) => {
    const outside = scratch(t)
    const body = `
      const note = stepbook.tool({ name: 'note', description: 'Notes', input: z.object({ word: z.string() }),
        async run({ word }, { signal }) {
          if (word === 'two') await gate(input.outside + '/open', signal)
          fs.appendFileSync('notes', word + '\\n')
          fs.appendFileSync(input.outside + '/effects', word + '\\n')
          return 'noted'
        } })
      const big = await step('big', () => 'x'.repeat(500_000))
      const said = await agent('talk', { prompt: 'Take notes', tools: [note] })
      return [said, big.length, fs.readFileSync('notes', 'utf8'), (await stepbook.exec('status', ['git', 'status', '-s'])).stdout]`
    const noting = (word) => ({ calls: [{ name: 'note', input: { word } }] })
    const p = laptop(
      t,
      {
        'flow.ts': flowOf(body, GATE),
        'script.json': [noting('one'), noting('two'), { text: 'Done.' }],
        'envelope.json': { ...ROOMY, max_rounds: 3, allowed_tools: ['note'], model: 'scripted:script.json' },
        'staged.txt': 'old',
      },
      plain,
    )
    writeFiles(p.cwd, { 'staged.txt': 'new' })
    p.git('add', 'staged.txt')
    const isWaiting = ({ type, input }) => type === 'start' && input?.word === 'two'
    const local = await p.startUntil(
      ['--envelope', 'envelope.json', '--id', 'b', '--set', `outside=${outside}`],
      isWaiting,
    )
    t.match(await p.cli(['remote', 'handoff', '--run', 'b', '--target', 'box']), { code: 2, stderr: /is held by/ })
    local.child.kill('SIGINT')
    await local.done

    fs.writeFileSync(path.join(outside, 'open'), '')
    const sent = await p.must(['remote', 'handoff', '--run', 'b', '--target', 'box'])
    t.match(sent.stderr, 'are sent too: staged.txt, notes')
    const end = await p.ended('b')
    t.match(end, { status: 'completed', spend: { rounds: 3 } })
    t.same(end.output, ['Done.', 500_000, 'one\ntwo\n', 'M  staged.txt\n?? notes\n'])
    t.equal(fs.readFileSync(path.join(outside, 'effects'), 'utf8'), 'one\ntwo\n')

    await p.must(['remote', 'fetch', 'b'])
    const ids = stepIds(await p.records('b'))
    t.same(ids, [...new Set(ids)])
    t.equal(p.read('notes'), 'one\n', "the user's files are not written")
    const fork = await p.must(['fork', 'b', '--from', 'status'])
    t.match(fork.json, ['Done.', 500_000])
  })

  await t.test('is answered there, and continues locally with the files that it left', async (t) => {
    const body = `
      await step('write', () => { fs.writeFileSync('made', 'there'); fs.writeFileSync('x.ckpt', 'weights') })
      await stepbook.exec('branch', ['git', 'checkout', '-b', 'feature'])
      const answers = [await ask('first', 'One?', { schema: z.number() }), await ask('second', 'Two?')]
      return step('read', (_, { workspace }) => [...answers, ...['made', 'x.ckpt'].map((name) => fs.readFileSync(workspace + '/' + name, 'utf8'))])`
    const envelope = { ...ROOMY, artifacts: ['*.ckpt'] }
    const p = laptop(t, { 'flow.ts': flowOf(body), 'envelope.json': envelope, '.gitignore': '*.ckpt' }, plain)
    await p.handOff('c')
    await p.ended('c')
    t.match(
      (await p.must(['remote', 'status', 'c'])).stdout,
      /waiting[^]*One\?[^]*remote resume c --answer first=VALUE/,
    )
    t.match(await p.cli(['remote', 'resume', 'c', '--answer', 'first=many']), { code: 2, stderr: /on box: the answer/ })
    await p.must(['remote', 'resume', 'c', '--answer', 'first=1'])
    await p.untilThere('c', ({ type, step }) => type === 'end' && step === 'second')

    const journal = path.join(p.folder('c'), 'journal.ndjson')
    t.match((await p.must(['remote', 'fetch', 'c'])).stderr, /worktree of its own[^]*is on this machine, waiting/)
    // As if the fetch had died between the host releasing the run and this machine importing it.
    fs.writeFileSync(journal, fs.readFileSync(journal, 'utf8').replace(/.*\n$/, ''))
    t.match(await p.cli(['remote', 'resume', 'c']), { code: 2, stderr: /has left this machine.*remote fetch c/ })
    await p.must(['remote', 'fetch', 'c'])

    t.same((await p.must(['resume', 'c', '--answer', 'second=two'])).json, [1, 'two', 'there', 'weights'])
    t.match(p.git('worktree', 'list'), /worktrees\/c-\w+ +\w+ \[feature\]/)
    t.equal(p.git('status', '--porcelain'), '')
  })

  await t.test('refuses changes that are not committed, unless it is told what to do with them', async (t) => {
    const body = `return step('read', () => [fs.readFileSync('tracked', 'utf8'), fs.existsSync(${JSON.stringify(ODD)})])`
    const p = laptop(
      t,
      { 'flow.ts': flowOf(body), tracked: 'old', '.gitattributes': '*.bin filter=lfs', 'a.bin': '' },
      plain,
    )
    p.git('update-index', '--add', '--cacheinfo', `160000,${'1'.repeat(40)},vendored`)
    p.git('commit', '-m', 'A submodule')
    writeFiles(p.cwd, { tracked: 'new', [ODD]: '' })
    const before = p.git('status', '--porcelain')

    const refused = await p.cli(['remote', 'handoff', '--envelope', 'envelope.json', '--target', 'box'])
    t.match(refused, { code: 2, stderr: `not committed: tracked, ${ODD}.` })
    t.same(fs.readdirSync(path.join(p.cwd, '.stepbook/runs')), [])

    const { stderr } = await p.handOff('snapshot', ['--dirty', 'snapshot'])
    t.match(stderr, /Submodules .* not sent: vendored\nLFS files are sent only as pointers: a.bin/)
    await p.handOff('head', ['--dirty', 'head'])
    t.same((await p.ended('snapshot')).output, ['new', true])
    t.same((await p.ended('head')).output, ['old', false])
    t.equal(p.git('status', '--porcelain'), before)
  })

  await t.test('that is refused leaves nothing on either machine, and can be repeated', async (t) => {
    const wrong = { ...box.target, hostKey: makeKey(path.join(scratch(t), 'key')), root: path.join(box.root, 'wrong') }
    const files = { 'flow.ts': flowOf('return 1'), 'needy.ts': `import './data/code.js'; export default () => 1` }
    const p = laptop(t, { ...files, '.gitignore': 'data', 'data/code.js': '' }, { ...plain, wrong })
    const refusal = async (...more) => {
      const target = more.includes('--target') ? [] : ['--target', 'box']
      const { code, stderr } = await p.cli([
        'remote',
        'handoff',
        '--envelope',
        'envelope.json',
        '--id',
        'e',
        ...target,
        ...more,
      ])
      return `${code} ${stderr}`
    }
    t.match(await refusal('--target', 'wrong'), /^2 [^]*host key/)
    t.notOk(fs.existsSync(wrong.root), 'nothing went to the machine with the wrong key')
    t.match(await refusal('--setup', 'echo no pip >&2; exit 7'), /^2 [^]*no pip[^]*set-up ended with 7/)
    t.match(await refusal('needy.ts'), /^2 [^]*on box: .*needy.ts could not be loaded/)
    t.match(await refusal('--env', 'UNSET_THING'), /^2 [^]*UNSET_THING/)
    t.notMatch(await refusal('--env', `KEY=${SECRET}`), SECRET)
    t.match(await refusal('--max-hours', 'soon'), /^2 .*--max-hours/)
    t.same([box.stays('e'), fs.existsSync(p.folder('e'))], [[], false])
    await p.handOff('e')
    t.equal((await p.ended('e')).output, 1)
  })
})
