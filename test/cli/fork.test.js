import { execFileSync } from 'node:child_process'
import fs from 'node:fs'
import t from 'tap'
import { needs } from '../support/programs.js'
import { flowOf, project } from '../support/project.js'
import { ROOMY } from '../support/run.js'

t.jobs = 2
const journalOf = (p, id) => p.read(`.stepbook/runs/${id}/journal.ndjson`)

t.test(
  'a fork keeps what came before its step, with its spend, and redoes the rest with new keys and another model',
  async (t) => {
    const body = `const keyed = (name) => step(name, (_, { key }) => key)
    const first = [await keyed('early'), await agent('a', { prompt: 'x'.repeat(300000) })]
    return [...first, await step('outer', async () => [await keyed('inner'), await agent('b', { prompt: 'go' }), await keyed('late')])].flat()`
    const p = project(t, {
      'flow.ts': flowOf(body),
      'one.json': [{ text: 'A' }, { text: 'B' }],
      'two.json': [{ text: 'other' }],
    })
    const first = (await p.run(['--id', 'one', '--model', 'scripted:one.json'])).json
    const before = journalOf(p, 'one')

    const { json, stderr } = await p.cli(['fork', 'one', '--from', 'b', '--id', 'two', '--model', 'scripted:two.json'])
    t.same(json.slice(0, 4), [...first.slice(0, 3), 'other'])
    t.not(json[4], first[4])
    t.match(stderr, /files are not rewound.*rounds 2\//s)
    t.match(await p.records('fork'), [{ run: 'one', step: 'outer/b' }])
    t.equal(journalOf(p, 'one'), before)
    t.match(
      (await p.cli(['diff', 'one', 'two'])).stdout,
      /diverge at the result of step outer\/b\/model.*- +text: B\n\+ +text: other.*output tokens +2 +3 +\+1/s,
    )
  },
)

t.test('a fork under another envelope takes a reason, and a refused one leaves nothing behind', async (t) => {
  const p = project(t, {
    'flow.ts': flowOf(`await step('a', () => 1); await step('b', () => 2)`),
    'tight.json': { ...ROOMY, max_steps: 1 },
  })
  await p.run(['--id', 'one'])
  const fork = ['fork', 'one', '--from', 'b', '--envelope', 'tight.json']
  t.match(await p.cli(fork), { code: 2, stderr: /--override/ })
  t.match(await p.cli(['fork', 'one', '--from', 'c']), { code: 2, stderr: /Choose from: a, b/ })
  t.same(fs.readdirSync(`${p.cwd}/.stepbook/runs`), ['one'])
  t.match(await p.cli([...fork, '--override', 'try less']), { code: 3, stderr: /step cap/ })
})

t.test('a fork waits for --retry before it repeats a once step, whatever its recover says', async (t) => {
  const body = `await step('a', () => 1); await step('send', () => fs.appendFileSync('sent', 'x'), { once: { recover: () => undefined } })`
  const p = project(t, { 'flow.ts': flowOf(body) })
  await p.run(['--id', 'one'])
  t.match(await p.cli(['fork', 'one', '--from', 'a', '--id', 'two']), {
    code: 4,
    stderr: /forked from.*resume two --retry send/s,
  })
  t.equal((await p.cli(['resume', 'two'])).code, 4)
  t.equal(p.read('sent'), 'x')
  t.equal((await p.cli(['resume', 'two', '--retry', 'send'])).code, 0)
  t.equal((await p.cli(['fork', 'one', '--from', 'send', '--retry', 'send'])).code, 0)
  t.equal(p.read('sent'), 'xxx')
})

t.test(
  'with snapshots a fork gets the files as they were, and the repository is as the user left it',
  needs('git'),
  async (t) => {
    const body = `const add = (text) => step(text, (_, { workspace }) => (fs.appendFileSync(workspace + '/log', text), fs.readFileSync(workspace + '/log', 'utf8')))
    await add('a'); await step('idle', () => 1); await add('b'); return add('c')`
    const p = project(t, { 'flow.ts': flowOf(body), 'sub/log': '', 'sub/staged': 'old' })
    const git = (...args) =>
      execFileSync('git', ['-c', 'user.name=T', '-c', 'user.email=t@example.com', ...args], {
        cwd: p.cwd,
        encoding: 'utf8',
      })
    git('init', '-q')
    git('add', '.')
    git('commit', '-qm', 'first')
    fs.writeFileSync(`${p.cwd}/sub/staged`, 'new')
    git('add', '.')
    fs.writeFileSync(`${p.cwd}/sub/untracked`, 'mine')
    const state = () => [git('rev-parse', 'HEAD'), git('ls-files', '--stage'), git('for-each-ref', 'refs/heads')]
    const before = state()

    t.equal((await p.run(['--id', 'one', '--snapshots', '--workspace', 'sub'])).json, 'abc')
    t.same(
      (await p.records('step')).filter(({ snapshot }) => snapshot).map(({ id }) => id),
      ['a', 'b', 'c'],
    )
    const { json, stderr } = await p.cli(['fork', 'one', '--from', 'b', '--id', 'two'])
    t.equal(json, 'abc')
    t.match(stderr, /^[^!]*in +\.stepbook\/worktrees\/two\/sub/)
    t.same(
      ['log', 'untracked'].map((name) => p.read(`.stepbook/worktrees/two/sub/${name}`)),
      ['abc', 'mine'],
    )
    t.equal(git('-C', '.stepbook/worktrees/two', 'rev-parse', 'HEAD'), before[0])
    t.same([...state(), p.read('sub/log')], [...before, 'abc'])
  },
)

t.test('snapshots outside git are refused', needs('git'), async (t) => {
  t.match(await project(t, { 'flow.ts': flowOf('') }).run(['--snapshots']), {
    code: 2,
    stderr: /need a workspace in git/,
  })
})

t.test('replay exits 1 with a diff for a changed prompt, needs no key, and changes nothing', async (t) => {
  const source = (word) => flowOf(`return agent('a', { prompt: 'say\\n${word}' })`)
  const p = project(t, { 'flow.ts': source('this'), 's.json': [{ text: 'ok' }] })
  await p.run(['--id', 'one', '--model', 'scripted:s.json'])
  const recorded = journalOf(p, 'one').replaceAll(/scripted:[^"]*/g, 'anthropic:x')
  fs.writeFileSync(`${p.cwd}/kept.ndjson`, recorded)
  t.match(await p.cli(['replay', 'kept.ndjson']), { code: 0, stdout: /all 2 steps/ })

  fs.writeFileSync(`${p.cwd}/flow.ts`, source('that'))
  t.match(await p.cli(['replay', 'kept.ndjson']), {
    code: 1,
    stdout: /Step a was called with a different input.*- {2}this\n\+ {2}that/s,
  })
  t.match((await p.cli(['replay', 'one', '--json'])).json, { same: false, step: 'a', now: { prompt: 'say\nthat' } })
  t.equal(p.read('kept.ndjson'), recorded)
})

t.test('a fork outlives its worktree, and a snapshot that is gone is refused with advice', needs('git'), async (t) => {
  const p = project(t, { 'flow.ts': flowOf(`await step('a', () => 1); return step('b', () => 2)`) })
  const git = (...args) => execFileSync('git', args, { cwd: p.cwd })
  git('init', '-q')
  await p.run(['--id', 'one', '--snapshots'])
  await p.cli(['fork', 'one', '--from', 'b', '--id', 'two'])
  git('worktree', 'remove', '--force', '.stepbook/worktrees/two')
  t.match(await p.cli(['fork', 'two', '--from', 'b']), { code: 0 })

  fs.rmSync(`${p.cwd}/.git`, { recursive: true })
  git('init', '-q')
  t.match(await p.cli(['fork', 'one', '--from', 'b']), { code: 2, stderr: /cannot be rewound.*--workspace/s })
})

t.test('a fork of a fork keeps the time of the steps that it keeps', async (t) => {
  const p = project(t, {
    'flow.ts': flowOf(`await step('a', () => wait(200)); await step('b', () => 1); await step('c', () => 2)`),
  })
  await p.run(['--id', 'one'])
  await p.cli(['fork', 'one', '--from', 'c', '--id', 'two'])
  await p.cli(['fork', 'two', '--from', 'b', '--id', 'three'])
  t.ok((await p.records('fork'))[0].seconds > 0)
})
