import fs from 'node:fs'
import { ask, listRuns, resumeFlow, sleep, step } from 'stepbook'
import t from 'tap'
import { listBudgets } from '#lib/inspect/index.js'
import { LockedJournal, storeFor } from '#lib/run/index.js'
import { worker } from '../support/messages.js'
import { planFor, withRuns, writer } from '../support/prune.js'
import { ROOMY, scratch, until, writeFiles } from '../support/run.js'

t.jobs = 4
const fails = () => Promise.reject(new Error('no'))
const journalOf = (p, id) => `${p.dir}/runs/${id}/journal.ndjson`
const edit = (file, change) => fs.writeFileSync(file, change(fs.readFileSync(file, 'utf8')))

t.test('a run must match all that is given, and its age is that of its last record', async (t) => {
  const p = withRuns(t)
  await p.make('old-1', fails, { tags: { team: 'red' } })
  await p.make('old-2', undefined, { tags: { team: 'blue' } })
  await p.make('long', undefined, { tags: { team: 'red' } })
  for (const id of ['old-1', 'old-2']) edit(journalOf(p, id), (text) => text.replace(/"at":"\d{4}/g, '"at":"2001'))
  edit(journalOf(p, 'long'), (text) => text.replace(/"at":"\d{4}/, '"at":"2001'))
  for (const [selection, ids] of [
    [{ runs: ['long', 'old-2'] }, ['long', 'old-2']],
    [{ runs: ['old-*'] }, ['old-1', 'old-2']],
    [{ idleSeconds: 86_400 }, ['old-1', 'old-2']],
    [{ statuses: ['completed'] }, ['long', 'old-2']],
    [{ tags: { team: 'red' }, statuses: ['completed'] }, ['long']],
  ]) {
    t.same((await p.plan(selection)).ids, ids)
  }
  for (const prefix of ['old', 'lo']) await t.rejects(p.plan({ runs: [prefix] }), { code: 'no_such_run' })

  await (await p.plan({ runs: ['long'] })).remove()
  t.same(fs.readdirSync(`${p.dir}/runs`), ['old-1', 'old-2'])
  t.equal(fs.readlinkSync(`${p.dir}/latest`), 'runs/old-2')
})

t.test('a run that is going, waiting, remote or damaged is kept', async (t) => {
  const p = withRuns(t)
  await p.make('asks', () => ask('q', 'Well?'))
  for (const id of ['away', 'torn', 'held']) await p.make(id, fails)
  const handoff = { type: 'handoff', target: 'box', transfer: '1', dir: '/elsewhere' }
  await LockedJournal.hold(`${p.dir}/runs/away`, (journal) => journal.append(handoff))
  edit(journalOf(p, 'torn'), (text) => `nonsense\n${text}`)
  const locked = await (await storeFor(p)).open('held', () => undefined)
  const { ids, kept } = (
    await p.make('going', () => step('look', () => p.plan().then(({ ids, kept }) => ({ ids, kept }))))
  ).output
  await locked.release()
  t.same(ids, [])
  t.match(kept, { asks: /waiting/, away: /another machine/, torn: /cannot be read/, held: /running/, going: /running/ })
})

t.test('a run that is resumed, locked or forked while the question is open is kept', async (t) => {
  const p = withRuns(t)
  await p.make('resumed', fails)
  for (const id of ['held', 'forked', 'unchanged']) await p.make(id, writer)
  writeFiles(`${p.dir}/runs/forked`, { 'data.csv': '' })
  const plan = await p.plan()

  await resumeFlow(() => ask('q', 'Well?'), { id: 'resumed', dir: p.dir })
  await p.fork('forked', 'fork')
  const locked = await (await storeFor(p)).open('held', () => undefined)
  t.match(await plan.remove(), { resumed: /resumed/, held: /another process/, forked: /fork still needs/ })
  await locked.release()
  t.same(await p.left(), ['fork', 'forked', 'held', 'resumed'])
})

t.test('an original stays for a fork, even a damaged one, only if it has more than records', async (t) => {
  const p = withRuns(t)
  for (const id of ['plain', 'data']) {
    await p.make(id, writer)
    await p.fork(id, `${id}-fork`)
  }
  await p.fork('data-fork', 'data-grandchild')
  writeFiles(`${p.dir}/runs/data`, { 'splits/train.csv': '' })
  const selection = { runs: ['plain', 'data'] }
  t.same((await p.plan(selection)).ids, ['plain'])
  t.same((await p.plan({ runs: ['data*'] })).kept, {})
  edit(journalOf(p, 'data-grandchild'), (text) => `nonsense\n${text}`)
  t.match((await p.plan({ runs: ['data-fork'] })).kept, { 'data-fork': /data-grandchild still needs/ })
})

t.test("a fork's data stays though its journal names only the run between", async (t) => {
  const p = withRuns(t)
  const flow = () => writer().then(() => step('c', () => 1))
  await p.make('first', flow)
  writeFiles(`${p.dir}/runs/first`, { 'splits/train.csv': '' })
  await p.fork('first', 'second', flow, 'c')
  await p.fork('second', 'third', flow, 'b')
  t.same((await p.plan({ runs: ['first', 'second'] })).ids, [])
  t.same((await p.plan()).ids, ['first', 'second', 'third'])
})

t.test('a worktree stays while a run that is stored inside it is waiting', async (t) => {
  const p = withRuns(t, { inGit: true })
  await p.make('first', writer, { snapshots: true })
  await p.fork('first', 'fork')
  const dir = `${p.dir}/worktrees/fork/.stepbook`
  await p.make('guest', () => ask('q', 'Well?'), { dir })
  t.match((await p.plan()).kept, { fork: /run guest is waiting/ })
  await resumeFlow(() => ask('q', 'Well?'), { id: 'guest', dir, answers: { q: 'yes' } })
  t.match((await p.plan()).losses.join(), /stored there, guest/)
})

t.test("a fork goes with its worktree and refs, and the user's branches and files stay", async (t) => {
  const p = withRuns(t, { inGit: true, files: { '.gitignore': 'out/\n' } })
  await p.make('first', writer, { snapshots: true })
  await p.fork('first', 'fork')
  const worktree = `${p.dir}/worktrees/fork`
  p.git('-C', worktree, 'commit', '--allow-empty', '-m', 'Only here')
  // A file's time may lag the clock by a few milliseconds, and only those written after the fork began count.
  edit(journalOf(p, 'fork'), (text) => text.replace(/"at":"\d{4}/, '"at":"2002'))
  edit(journalOf(p, 'first'), (text) => text.replace(/"at":"\d{4}/, '"at":"2001'))
  writeFiles(worktree, { 'out/model': '' })
  t.same((await p.plan()).losses, ['changes to a, b, out/model', '1 commit on no branch'])
  p.git('-C', worktree, 'switch', '-c', 'mine')
  p.git('-C', worktree, 'add', '--all')
  p.git('-C', worktree, 'commit', '-m', 'Kept')
  t.same((await p.plan()).losses, ['changes to out/model'])

  p.git('worktree', 'lock', worktree)
  t.match((await p.plan()).kept, { fork: /locked/, first: /fork still needs/ })
  p.git('worktree', 'unlock', worktree)
  await p.make('guest', undefined, { workspace: worktree })
  t.match((await p.plan({ runs: ['fork'] })).kept, { fork: /guest works in its worktree/ })

  p.git('symbolic-ref', 'refs/stepbook/fork/link', 'refs/heads/mine')
  fs.chmodSync(`${worktree}/out`, 0o500)
  t.same(await (await p.plan()).remove(), {})
  t.same([p.refs(), p.worktrees()], [['refs/heads/main', 'refs/heads/mine'], []])
  t.same(fs.readdirSync(p.dir, { recursive: true }).sort(), ['.gitignore', 'runs', 'worktrees'])
  t.equal(p.read('a'), 'a')
})

t.test("a worktree of the user's stays though it has the run's name, as do refs that another id shares", async (t) => {
  const p = withRuns(t, { inGit: true })
  await p.make('v1.0', writer, { snapshots: true })
  p.git('worktree', 'add', '--detach', `${p.dir}/worktrees/v1_0`)
  await p.make('v1_0', writer, { snapshots: true, workspace: `${p.dir}/worktrees/v1_0` })
  const refs = p.refs()
  await (await p.plan({ runs: ['v1_0'] })).remove()
  t.same([await p.left(), p.refs(), p.worktrees()], [['v1.0'], refs, ['v1_0']])
})

t.test('a copy of a project is pruned without touching the original, and a moved one whole', async (t) => {
  const p = withRuns(t, { inGit: true })
  await p.make('first', writer, { snapshots: true })
  await p.fork('first', 'fork')
  const before = [p.refs(), p.worktrees(), await p.left()]
  const [copy, moved] = ['copy', 'moved'].map((name) => `${scratch(t)}/${name}`)
  fs.cpSync(p.cwd, copy, { recursive: true, verbatimSymlinks: true })
  await (await planFor({ dir: `${copy}/.stepbook` })).remove()
  t.same(await listRuns({ dir: `${copy}/.stepbook` }), [])
  t.same([p.refs(), p.worktrees(), await p.left()], before)

  fs.renameSync(p.cwd, moved)
  await (await planFor({ dir: `${moved}/.stepbook` })).remove()
  fs.renameSync(moved, p.cwd)
  t.same([p.refs(), p.worktrees(), await p.left()], [['refs/heads/main'], [], []])
})

t.test('what a pruned run has spent still counts against a shared budget', async (t) => {
  const p = withRuns(t)
  const envelope = { ...ROOMY, shared_budget: { name: 'team', max_usd: 1 } }
  const buy = () => step('buy', (_, { charge }) => charge({ usd: 0.6 }), { reserve: { usd: 0.6 } })
  await p.make('first', buy, { envelope })
  await (await p.plan()).remove()
  t.match(await listBudgets(p), [{ spent_usd: 0.6 }])
  t.match(await p.make('first', buy, { envelope }), { status: 'aborted' })
})

t.test('a worker drops a pruned run from its index, and reports nothing', async (t) => {
  const p = withRuns(t)
  fs.mkdirSync(`${p.dir}/.queue`, { recursive: true })
  await p.make('gone', fails)
  await (await p.plan()).remove()
  t.not(fs.readdirSync(`${p.dir}/.queue`).length, 0)
  worker(t, { dir: p.dir, onError: t.error })
  await until(() => fs.readdirSync(`${p.dir}/.queue`).length === 0)
})

t.test('the command lists the runs, and with no terminal removes them only with --yes', async (t) => {
  const p = withRuns(t)
  await p.make('done')
  await p.make('parked', () => sleep('nap', 3600), { park: true })
  const [unasked, bare, badAge] = await Promise.all(
    [['*'], ['--yes'], ['--older-than', '3m', '--yes']].map((args) => p.cli(['prune', ...args])),
  )
  t.match(unasked, { code: 2, stdout: /^done +completed/m, stderr: /Keeping parked[^]*--yes/ })
  t.match([bare, badAge], [{ code: 2 }, { code: 2 }])
  t.same(await p.left(), ['done', 'parked'])
  t.match(await p.cli(['prune', 'done', 'parked', '--yes']), { code: 1, stderr: /Removed 1 run\./ })
  t.same(await p.left(), ['parked'])
})
