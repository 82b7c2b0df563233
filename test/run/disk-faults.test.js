// Full disks, closed folders, too many open files, and other programs that write to a journal.
import { execFileSync } from 'node:child_process'
import fs from 'node:fs'
import path from 'node:path'
import { listRuns, step } from 'stepbook'
import t from 'tap'
import '#lib/inspect/overview.js'
import { recover, applyRecovery } from '#lib/journal.js'
import { Lock } from '#lib/run/store/lock.js'
import { newestFirst } from '#lib/run/store/status.js'
import { FolderStore } from '#lib/run/store/folder-store.js'
import { Runs } from '#lib/viewer/runs.js'
import { BIN, cleanEnv } from '../support/cli.js'
import { needs } from '../support/programs.js'
import { flowOf, project } from '../support/project.js'
import { harness } from '../support/run.js'

t.test(
  'a failed resume gives back the space that it took, and the space that it names is enough',
  needs('unshare'),
  async (t) => {
    const p = project(t, {
      'flow.ts': flowOf(`for (let i = 0; i < 110; i++) await step('s', i, () => 'x'.repeat(10_000))`),
    })
    const script = `mkdir disk && mount -t tmpfs -o size=4m tmpfs disk
    fill() { rm -f disk/junk; head -c "$1" /dev/zero > disk/junk; }
    free() { df -k --output=avail disk | tail -n 1 | xargs; }
    sb() { "$0" "${BIN}" "$@" --dir disk/d -q >/dev/null; echo "$? $(free) $(ls -A disk/d/runs/r | xargs)"; }
    fill 2M; sb --envelope envelope.json --id r
    fill 2500K; free; sb resume r 2>/dev/null
    fill 1700K; sb resume r`
    const options = { cwd: p.cwd, env: cleanEnv(), encoding: 'utf8', stdio: 'pipe' }
    const said = execFileSync(
      'unshare',
      ['--map-root-user', '--mount', 'sh', '-c', `exec 2>&1; ${script}`, process.execPath],
      options,
    )
    const [error, first, before, second, third] = said.split('\n').filter((line) => /^(error|\d)/.test(line))
    t.match(error, /ENOSPC.*Free some space.*needs 1\.1 MB free/)
    t.match(first, /^1 \d+ journal.ndjson$/)
    t.equal(second, `1 ${before} journal.ndjson`)
    t.match(third, /^0 /)
  },
)

t.test('a resume after a crash makes its copies only once the old ones are gone', async (t) => {
  const h = harness(t)
  const flow = () => step('a', () => 'x'.repeat(100_000))
  await h.run(flow)
  await h.crashAfter()
  fs.linkSync(h.journal, path.join(h.folder, '.twin-dead-a'))
  fs.copyFileSync(h.journal, path.join(h.folder, '.twin-dead-b'))
  const copies = []
  const count = () =>
    new Set(
      fs
        .readdirSync(h.folder)
        .map((name) => fs.statSync(path.join(h.folder, name), { throwIfNoEntry: false }))
        .filter((stats) => stats?.size > 100_000)
        .map(({ ino }) => ino),
    ).size
  const { renameSync } = fs
  t.capture(fs, 'renameSync', (...args) => (copies.push(count()), renameSync(...args)))
  t.has(await h.resume(flow), { status: 'completed' })
  t.equal(Math.max(...copies), 2)
})

for (const [how, save] of Object.entries({
  'an older copy in place': (file, old) => fs.writeFileSync(file, old),
  'an older copy by renaming': (file, old) => (fs.writeFileSync(`${file}~`, old), fs.renameSync(`${file}~`, file)),
  'an edit of the same length': (file) => {
    fs.writeFileSync(file, fs.readFileSync(file, 'utf8').replace('{', '['))
    fs.utimesSync(file, new Date(), new Date(Date.now() + 5000))
  },
})) {
  t.test(`an editor that saves ${how} during a run loses no record`, async (t) => {
    for (const steps of [4, 5, 6]) {
      const h = harness(t)
      await h.run(async () => {
        const old = fs.readFileSync(h.journal)
        for (let i = 1; i <= steps; i++) await step('s', () => i).then(() => i === 4 && save(h.journal, old))
      })
      t.equal((await h.records('step')).length, steps)
      t.same(fs.readdirSync(h.folder), ['journal.ndjson'])
      if (steps > 4 && !how.includes('renaming')) t.same(await h.warnings(), ['journal_restored'])
    }
  })
}

t.test('a crash just after such a save is resumed from the other twin', async (t) => {
  const h = harness(t)
  const ran = []
  const flow = async () => {
    for (const name of ['a', 'b', 'c']) await step(name, () => ran.push(name))
  }
  await h.run(flow)
  await h.crashAfter()
  fs.copyFileSync(h.journal, path.join(h.folder, '.twin-dead-b'))
  fs.writeFileSync(
    h.journal,
    fs
      .readFileSync(h.journal, 'utf8')
      .split(/(?<=\n)/)
      .with(2, `${'x'.repeat(900)}\n`)
      .join(''),
  )
  t.has(await h.resume(flow), { status: 'completed' })
  t.same([ran, await h.warnings()], [['a', 'b', 'c'], ['journal_restored']])
})

t.test('a run whose two twins are both overwritten stops, and does not report success', async (t) => {
  const h = harness(t)
  const overwrite = () =>
    fs
      .readdirSync(h.folder)
      .filter((name) => name.startsWith('.twin'))
      .forEach((name) => fs.truncateSync(path.join(h.folder, name), 10))
  await t.rejects(
    h.run(() => step('a', overwrite)),
    { code: 'write_failed', message: /both of its copies/ },
  )
})

t.test("another user's run is listed as such, and hides no other", async (t) => {
  const h = harness(t)
  await h.run(() => 1, { id: 'mine' })
  await h.run(() => 1, { id: 'closed' })
  const closed = path.join(h.dir, 'runs/closed')
  execFileSync('chmod', ['-R', 'a+rX', h.workspace])
  fs.chmodSync(closed, 0)
  // Nothing is closed to root.
  const uid = process.geteuid()
  if (uid === 0) process.seteuid(65_534)
  try {
    for (const runs of [await listRuns({ dir: h.dir }), await new Runs(new FolderStore(h.dir)).list()]) {
      t.has(
        runs.find(({ id }) => id === 'mine'),
        { status: 'completed' },
      )
      t.match(
        runs.find(({ id }) => id === 'closed'),
        { status: 'damaged', error: /EACCES.*who owns/ },
      )
    }
    t.same(newestFirst(h.dir), ['mine'])
  } finally {
    process.seteuid(uid)
    fs.chmodSync(closed, 0o700)
  }
})

t.test('running out of file descriptors says so, and not to free space', async (t) => {
  const flow = flowOf(
    `await step('a', () => { try { for (;;) fs.openSync('flow.ts') } catch { return 'x'.repeat(300_000) } })`,
  )
  const { stderr } = await project(t, { 'flow.ts': flow }).run([], {
    wrapper: ['sh', '-c', 'ulimit -n 200; exec "$@"', 'sh'],
  })
  t.match(stderr, /Too many files are open.*ulimit -n/)
  t.notMatch(stderr, /space/)
})

t.test('a save that straddles commits goes to a file that is no longer a twin', async (t) => {
  for (const later of [1, 2]) {
    const h = harness(t)
    await h.run(async () => {
      const editor = fs.openSync(h.journal, 'w')
      for (let i = 0; i < later; i++) await step('s', () => i)
      fs.writeSync(editor, 'edited')
      fs.closeSync(editor)
    })
    t.equal((await h.records('step')).length, later)
  }
})

t.test("a process that lost its lock while it read leaves the next owner's records alone", async (t) => {
  const h = harness(t)
  const flow = () => step('a', () => 1)
  await h.run(flow)
  await h.crashAfter(({ type }) => type === 'run')
  const stalled = await Lock.acquire(h.folder)
  const recovered = await recover(h.journal, stalled.token, () => undefined)
  stalled.release()
  await h.resume(flow)
  await t.rejects(applyRecovery(h.journal, stalled, recovered), { code: 'lock_lost' })
  t.equal((await h.records('step')).length, 1)
})
