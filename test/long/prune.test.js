import { spawn } from 'node:child_process'
import { once } from 'node:events'
import fs from 'node:fs'
import path from 'node:path'
import { pathToFileURL } from 'node:url'
import { ask } from 'stepbook'
import t from 'tap'
import { newMark } from '#lib/process/index.js'
import { copyRun, LockedJournal, storeFor } from '#lib/run/index.js'
import { climbing, cutAt, UNTRIED } from '../research/climbing.js'
import { trying } from '../research/support.js'
import { BIN, cleanEnv, NODE } from '../support/cli.js'
import { initRepository } from '../support/git.js'
import { needsPostgres, postgres } from '../support/postgres.js'
import { needs } from '../support/programs.js'
import { flowOf } from '../support/project.js'
import { planFor, withRuns, writer } from '../support/prune.js'
import { scratch, until, writeFiles } from '../support/run.js'

t.jobs = 2

const SWEEP = {
  'flow.ts': flowOf(`await step('work', () => wait(50).then(() => input.writes && fs.writeFileSync('result', '')))`),
  'inputs.ndjson': '{"writes":false}\n{"writes":true}\n{"writes":false,"n":2}\n',
}

for (const inGit of [true, false]) {
  t.test(
    `the runs of a sweep ${inGit ? 'in' : 'outside'} git go with their workspaces, and can run again`,
    async (t) => {
      const p = withRuns(t, { inGit, files: SWEEP })
      writeFiles(p.cwd, { 'draft.txt': 'Every worktree starts with this.' })
      const sweep = () => p.cli(['sweep', '--envelope', 'envelope.json', '--inputs', 'inputs.ndjson', '--id', 's'])
      await sweep()
      const all = await p.left()
      t.same((await p.plan()).losses, ['changes to result'])

      const { stderr } = await p.cli(['prune', all[0], '--yes'])
      t.match(stderr, /If sweep s is run again/)
      if (inGit) t.match([p.worktrees().sort(), p.refs()], [all.slice(1), ['refs/heads/main', /^refs\/stepbook\/s\//]])
      t.match(await sweep(), { code: 0 })
      t.same(await p.left(), all)

      fs.rmSync(`${p.dir}/worktrees/${all[1]}`, { recursive: true })
      t.match(await p.cli(['prune', 's-*', '--yes']), { code: 0, stderr: /Removed 3 runs/ })
      t.same([await p.left(), fs.readdirSync(`${p.dir}/worktrees`)], [[], []])
      if (inGit) t.same([p.worktrees(), p.refs()], [[], ['refs/heads/main']])
    },
  )
}

/** A climb that is interrupted once its first experiment has a commit. */
async function interruptedClimb(t, options, prepare) {
  const c = climbing(t, { turns: [trying('Best', cutAt(100))], options })
  prepare?.(c)
  const stop = new AbortController()
  await c.run({
    signal: stop.signal,
    onRecord: ({ type, name }) => type === 'step' && name === 'commit' && stop.abort(),
  })
  return c
}

/** Gives the climb a repository of its own in this folder. */
function repositoryAt(folder, { workspace }) {
  fs.mkdirSync(folder, { recursive: true })
  for (const name of ['train.sh', 'predict.sh']) fs.copyFileSync(`${workspace}/${name}`, `${folder}/${name}`)
  return initRepository(folder)
}

for (const workspace of ['.', 'inner']) {
  t.test(`a climb in "${workspace}" goes with its checkouts and refs, and its branch stays`, async (t) => {
    const c = await interruptedClimb(
      t,
      { workspace },
      (c) => workspace !== '.' && repositoryAt(`${c.workspace}/inner`, c),
    )
    const checkouts = path.join(c.workspace, workspace, '.stepbook/checkouts')
    const refs = () => c.git('-C', workspace, 'for-each-ref', '--format=%(refname)')
    for (const name of ['test-2-0123abcd', 'test-winner']) fs.mkdirSync(`${checkouts}/${name}`)
    t.match([refs(), fs.readdirSync(checkouts).length], [/refs\/stepbook\/test\//, 4])
    t.same(await (await planFor(c)).remove(), {})
    t.same(fs.readdirSync(checkouts), ['.gitignore', 'test-2-0123abcd'])
    t.match(refs(), /^refs\/heads\/\w+\nrefs\/heads\/stepbook\/test\/tune$/)
  })
}

t.test('a climb whose set-up has failed goes with its checkout', async (t) => {
  const c = climbing(t, { options: { workspace: 'inner', setup: 'exit 1' } })
  repositoryAt(`${c.workspace}/inner`, c)
  await c.run()
  const checkouts = () => fs.readdirSync(`${c.workspace}/inner/.stepbook/checkouts`)
  t.match(checkouts(), ['.gitignore', /^test-/])
  await (await planFor(c)).remove()
  t.same(checkouts(), ['.gitignore'])
})

t.test("the list warns that a finished climb holds its winner's files", async (t) => {
  const c = climbing(t, { options: UNTRIED })
  await c.run()
  t.same((await planFor(c)).losses, ["what the winner's last training wrote"])
})

t.test("a climb is kept if its branch is in a repository inside the run's own folder", async (t) => {
  const workspace = '.stepbook/runs/test/project'
  const c = await interruptedClimb(t, { workspace }, (c) => repositoryAt(`${c.workspace}/${workspace}`, c))
  t.match((await planFor(c)).kept, { test: /its result, stepbook\/test\/tune, is in/ })
})

t.test('a fetched run says what only it holds, and goes with the worktree that it was given', async (t) => {
  const p = withRuns(t, { inGit: true })
  await p.make('far')
  const worktree = `${p.dir}/worktrees/far-1a2b`
  p.git('worktree', 'add', '--detach', worktree)
  p.git('update-ref', 'refs/stepbook/far/head', p.git('commit-tree', '-p', 'HEAD', '-m', 'Made there', 'HEAD^{tree}'))
  await LockedJournal.hold(`${p.dir}/runs/far`, (journal) =>
    journal.append(
      { type: 'handoff', target: 'box', transfer: '1a2b', dir: '/there', workspace: '/there' },
      { type: 'handoff', target: null, transfer: '3c4d', dir: p.dir, workspace: worktree },
    ),
  )
  writeFiles(`${p.dir}/runs/far`, { 'artifacts/model.pt': '' })
  const plan = await p.plan()
  t.same(plan.losses, ['1 commit on no branch', 'the fetched files model.pt'])
  await plan.remove()
  t.same([p.refs(), p.worktrees()], [['refs/heads/main'], []])
})

t.test('a command that a crashed run has left going is ended', async (t) => {
  const p = withRuns(t)
  const mark = newMark()
  await p.make('crashed')
  writeFiles(`${p.dir}/runs/crashed`, { [`running/${mark}`]: 'train' })
  const child = spawn('sleep', ['600'], { env: { ...process.env, [mark]: '1' }, detached: true })
  t.teardown(() => child.kill('SIGKILL'))
  const exited = once(child, 'exit')
  await once(child, 'spawn')
  await (await p.plan()).remove()
  t.same(await exited, [null, 'SIGTERM'])
})

/** Kills its process just before the nth time that it renames something, or deletes a folder. */
const KILLER = `import fs from 'node:fs'
  let left = Number(process.env.KILL_AT)
  for (const name of ['renameSync', 'rmSync']) {
    const real = fs[name]
    fs[name] = (...args) => {
      if ((name === 'renameSync' || args[1]?.recursive) && --left === 0) process.kill(process.pid, 'SIGKILL')
      return real(...args)
    }
  }`

t.test('a prune that is killed at any point leaves no run half there, and the next one finishes', async (t) => {
  const killer = pathToFileURL(`${scratch(t, { 'killer.mjs': KILLER })}/killer.mjs`)
  let kills = 0
  for (; ; kills++) {
    const p = withRuns(t, { inGit: true })
    await p.make('first', writer, { snapshots: true })
    await p.fork('first', 'fork')
    const options = { nodeOptions: `--import=${killer}`, env: { KILL_AT: String(kills + 1) } }
    const { signal } = await p.cli(['prune', '*', '--yes'], options)
    const { ids, kept } = await p.plan()
    t.same(kept, {})
    t.notSame(ids, ['fork'], 'a fork does not outlive its original')

    t.match(await p.cli(['prune', '*', '--yes']), { code: 0 })
    t.same([p.refs(), p.worktrees()], [['refs/heads/main'], []])
    t.same(fs.readdirSync(p.dir, { recursive: true }).sort(), ['.gitignore', 'runs', 'worktrees'])
    if (!signal) break
  }
  t.ok(kills >= 6, `it was killed at ${kills} points`)
})

t.test('on a terminal it asks, and only a yes removes anything', needs('script'), async (t) => {
  const p = withRuns(t)
  await p.make('done')
  for (const [answer, left] of [
    ['', ['done']],
    ['yes', []],
  ]) {
    const command = `exec '${[...NODE, BIN].join("' '")}' prune done`
    const child = spawn('script', ['-qefc', command, '/dev/null'], { cwd: p.cwd, env: cleanEnv({ SHELL: '/bin/sh' }) })
    t.teardown(() => child.kill('SIGKILL'))
    let screen = ''
    child.stdout.on('data', (text) => (screen += text))
    await until(() => /done .*completed[^]*Remove 1 run for good\?/.test(screen))
    child.stdin.write(`${answer}\n`)
    t.same([await once(child, 'close'), await p.left()], [[0, null], left])
  }
})

t.test(
  "in PostgreSQL a run goes with its files on this machine, unless they are its original's",
  needsPostgres(),
  async (t) => {
    const store = (await postgres(t)).newDatabase()
    const p = withRuns(t, { inGit: true, store })
    await p.make('done', writer, { snapshots: true })
    await p.make('asks', () => ask('q', 'Well?'))
    await p.make('copied', writer, { snapshots: true, store: undefined })
    await copyRun('copied', await storeFor({ dir: p.dir }), await storeFor({ dir: p.dir, store }))
    t.match(await p.cli(['prune', '*', '--yes', '--store', store]), { code: 0, stderr: /Removed 2 runs/ })
    t.same([await p.left(), fs.readdirSync(`${p.dir}/runs`)], [['asks'], ['copied']])
    t.same([...new Set(p.refs().map(path.dirname))], ['refs/heads', 'refs/stepbook/copied'])
  },
)

t.test("a sweep's name selects only its runs, and they stay while it is not over", async (t) => {
  const files = { 'flow.ts': flowOf(`if (input) await ask('go', 'Go?')`), 'done.ndjson': '0', 'open.ndjson': '0\n1' }
  const p = withRuns(t, { inGit: false, files })
  const sweep = (name, inputs) =>
    p.cli(['sweep', '--envelope', 'envelope.json', '--inputs', inputs, '--id', name, '--in-process'])
  await sweep('after', 'done.ndjson')
  const [done, waiting] = (await sweep('after-fix', 'open.ndjson')).json.map(({ id }) => id)
  t.match(await p.cli(['prune', 'after', '--yes']), { code: 0, stderr: /Removed 1 run/ })
  t.match((await p.cli(['prune', '--status', 'completed', '--yes'])).stderr, `run ${waiting} is waiting`)
  t.same(await p.left(), [done, waiting].sort())
  await p.cli(['prune', done, '--yes'])
  t.same(await p.left(), [waiting])
})

t.test('a repository that a run has made in its worktree is listed as work that would be lost', async (t) => {
  const flow = flowOf(`await stepbook.exec('init', ['git', 'init', 'clone'], { sandbox: false })`)
  const p = withRuns(t, { inGit: true, files: { 'flow.ts': flow, 'inputs.ndjson': '1' } })
  await p.cli(['sweep', '--envelope', 'envelope.json', '--inputs', 'inputs.ndjson'])
  t.same((await p.plan()).losses, ['the git repositories in clone'])
})
