import fs from 'node:fs'
import path from 'node:path'
import { git } from 'stepbook/tools'
import t from 'tap'
import { addSubmodule, commitAll, gitAt, initRepository } from '../support/git.js'
import { needs } from '../support/programs.js'
import { ROOMY, scratch, writeFiles } from '../support/run.js'
import { scripts, setEnv, toolRun } from '../support/tools.js'

setEnv(t, { HOME: scratch(t), XDG_CONFIG_HOME: undefined })

/** A tool run whose workspace is a repository with these files committed. `real` is the user's own git. */
function inRepository(t, calls, { files = { 'a.txt': 'one\n' }, ...options } = {}) {
  const run = toolRun(t, calls, { files, ...options })
  return { ...run, real: initRepository(run.workspace) }
}

t.test('a model can branch, stage, commit and read the log, with no identity set', needs('git'), async (t) => {
  const run = inRepository(t, [
    [git.branch, { name: 'fix' }],
    [git.checkout, { branch: 'fix' }],
    [git.commit, { message: 'Nothing' }],
    [git.status, {}],
    [git.diff, {}],
    [git.add, { paths: ['.'] }],
    [git.diff, { staged: true, path: 'née.txt' }],
    [git.commit, { message: 'Mend it' }],
    [git.log, {}],
    [git.diff, { ref: 'HEAD~1' }],
    [git.branch, {}],
    [git.checkout, { branch: 'main' }],
  ])
  writeFiles(run.workspace, { 'a.txt': 'two\n', 'née.txt': 'new\n' })
  t.match(await run.play(), [
    'Created the branch fix',
    'On branch fix.',
    'nothing_staged',
    'On branch fix.\n M a.txt\n?? née.txt',
    /^diff --git a\/a.txt.*-one\n\+two$/s,
    'Staged a.txt, née.txt.',
    /^diff --git a\/née.txt.*\+new$/s,
    /^Committed \w+\.$/,
    /^\w+ [\d-]+ Stepbook: Mend it\n\w+ [\d-]+ Ada: Begin$/,
    /\+two.*\+new/s,
    '* fix\n  main',
    'On branch main.',
  ])
  t.equal(run.read('a.txt'), 'one\n')
  t.same((await run.step('work/git.checkout#2')).wrote, [run.at('a.txt'), run.at('née.txt')])
})

t.test('arguments never become options or patterns', needs('git'), async (t) => {
  const run = inRepository(t, [
    [git.diff, { ref: '--output=made' }],
    [git.branch, { name: '-D' }],
    [git.checkout, { branch: '--orphan=x' }],
    [git.checkout, { branch: 'a.txt' }],
    [git.log, { path: '--output=made' }],
    [git.add, { paths: ['*'] }],
    [git.add, { paths: ['--all'] }],
    [git.commit, { message: '--amend' }],
  ])
  writeFiles(run.workspace, { 'a.txt': 'two\n', '--all': '' })
  const refused = Array(3).fill('bad_arguments')
  t.match(await run.play(), [...refused, 'no_such_ref', 'No commits.', 'no_such_file', 'Staged --all.', 'Committed'])
  t.equal(run.real('log', '--format=%s'), '--amend\nBegin')
  t.equal(run.real('status', '--porcelain'), 'M a.txt')
})

t.test('nothing that the config, the attributes or a submodule names is run', needs('git'), async (t) => {
  const calls = [
    [git.status, {}],
    [git.diff, {}],
    [git.add, { paths: ['b.bin'] }],
    [git.add, { paths: ['a.txt', 'sub'] }],
    [git.commit, { message: 'Change' }],
    [git.log, {}],
    [git.checkout, { branch: 'old' }],
    [git.restore, { paths: ['b.bin'] }],
    [git.restore, { paths: ['sub'] }],
  ]
  const run = inRepository(t, calls, { files: { 'a.txt': 'one\n', 'b.bin': 'one\n' } })
  const trace = path.join(scratch(t), 'ran')
  const hooks = ['pre-commit', 'post-commit', 'post-checkout', 'post-index-change', 'reference-transaction']
  const folder = scripts(t, Object.fromEntries(['spy', ...hooks].map((name) => [name, `echo "$0 $*" >> ${trace}`])))
  const spy = path.join(folder, 'spy')

  writeFiles(run.workspace, { 'sub/c.txt': 'one\n' })
  const sub = gitAt(run.at('sub'))
  sub('init')
  commitAll(sub, 'Begin')
  commitAll(run.real, 'Add a submodule')
  run.real('branch', 'old')
  sub('config', 'filter.inner.clean', spy)
  const keys = [
    'core.fsmonitor',
    'diff.external',
    'diff.x.textconv',
    'filter.x.clean',
    'filter.x.smudge',
    'gpg.program',
  ]
  for (const key of keys) run.real('config', key, spy)
  run.real('config', 'core.hooksPath', folder)
  run.real('config', 'commit.gpgSign', 'true')
  run.real('config', 'diff.submodule', 'diff')
  for (const key of ['core.fsmonitor', 'diff.external']) sub('config', key, spy)
  writeFiles(run.workspace, { 'a.txt': 'two\n', 'b.bin': 'two\n', '.gitattributes': '* diff=x\n*.bin filter=x' })
  writeFiles(run.at('sub'), { 'c.txt': 'two\n', '.gitattributes': '* filter=inner' })

  t.match(await run.play(), [
    'M a.txt',
    '+two',
    'b.bin needs the git filter "x"',
    'Staged a.txt.',
    'Committed',
    'Change',
    'On branch old',
    'b.bin needs the git filter "x"',
    'sub/c.txt needs the git filter "inner"',
  ])
  t.equal(fs.existsSync(trace) && fs.readFileSync(trace, 'utf8'), false)
})

t.test('secret and hidden files and the runs folder are neither shown nor committed', needs('git'), async (t) => {
  const files = { 'a.txt': 'one\n', '.env': 'PLANTED', 'labels/y': 'PLANTED' }
  const calls = [
    [git.status, {}],
    [git.diff, {}],
    [git.diff, { ref: 'main' }],
    [git.diff, { path: '.env' }],
    [git.diff, { ref: 'HEAD:.env' }],
    [git.add, { paths: ['.'] }],
    [git.commit, { message: 'All' }],
  ]
  const run = inRepository(t, calls, { files, agentOptions: { sandbox: { hide: ['labels'] } } })
  writeFiles(run.workspace, {
    'a.txt': 'two\n',
    '.env': 'PLANTED 2',
    'labels/y': 'PLANTED 2',
    'new.key': '',
    'state/own': '',
  })
  const dir = run.at('state')
  await run.run(run.flow, { model: run.model, dir })
  const journal = fs.readFileSync(path.join(dir, 'runs/test/journal.ndjson'), 'utf8')
  t.match(journal, '"On branch main.\\n M a.txt"')
  t.notMatch(journal, 'PLANTED')
  t.equal(run.real('show', '--name-only', '--format=%s'), 'All\n\na.txt')
})

t.test('a workspace in a repository sees and commits only its own part', needs('git'), async (t) => {
  const files = { 'app/a.txt': 'one\n', 'other.txt': 'one\n' }
  const calls = [
    [git.status, {}],
    [git.diff, { ref: 'HEAD' }],
    [git.add, { paths: ['.'] }],
    [git.commit, { message: 'Mine' }],
  ]
  const run = inRepository(t, calls, { files, agentOptions: { workspace: 'app' } })
  writeFiles(run.workspace, { 'app/a.txt': 'two\n', 'other.txt': 'PLANTED\n' })
  run.real('add', 'other.txt')
  t.match(await run.play(), [
    /\n M a.txt$/,
    /^diff --git a\/a.txt.*\+two$/s,
    'Staged a.txt.',
    'the user has staged files',
  ])
})

t.test(
  "a workspace that is in no repository, is ignored by one, or points at another's has none",
  needs('git'),
  async (t) => {
    const plain = toolRun(t, [[git.status, {}]])
    const files = { '.gitignore': 'scratch/', 'scratch/copy/a.txt': '' }
    const ignored = inRepository(t, [[git.status, {}]], { files, agentOptions: { workspace: 'scratch/copy' } })
    const planted = toolRun(t, [[git.log, {}]], { files: { '.git': `gitdir: ${ignored.at('.git')}` } })
    for (const run of [plain, ignored, planted]) t.match(await run.play(), [/^no_repository/])
  },
)

t.test('a linked worktree is a repository', needs('git'), async (t) => {
  const run = inRepository(t, [[git.status, {}]], { agentOptions: { workspace: 'tree' } })
  run.real('worktree', 'add', 'tree')
  t.same(await run.play(), ['On branch tree.\nNo changes.'])
})

t.test('a checkout cannot overwrite the envelope', needs('git'), async (t) => {
  const envelope = { ...ROOMY, allowed_tools: ['git.checkout'] }
  const run = inRepository(t, [[git.checkout, { branch: 'loose' }]], { files: { 'envelope.json': {} } })
  run.real('branch', 'loose')
  writeFiles(run.workspace, { 'envelope.json': envelope })
  commitAll(run.real, 'Tighten')
  t.match(await run.play({ envelope: run.at('envelope.json') }), ['would change files that you may not'])
  t.same(JSON.parse(run.read('envelope.json')), envelope)
})

t.test(
  'a commit or a branch interrupted by a crash is created once, and reported as created',
  needs('git'),
  async (t) => {
    for (const last of [
      [git.commit, { message: 'Once' }],
      [git.branch, { name: 'once' }],
    ]) {
      const run = inRepository(t, [[git.add, { paths: ['a.txt'] }], last])
      writeFiles(run.workspace, { 'a.txt': 'two\n' })
      const results = await run.play()
      const refs = run.real('show-ref')
      t.match(results[1], /^(Committed|Created)/)
      t.same([await run.repeatLastCall(), run.real('show-ref')], [results, refs])
    }
  },
)

t.test('a misspelt path stages nothing, and a deleted one is staged', needs('git'), async (t) => {
  const run = inRepository(t, [
    [git.add, { paths: ['new.txt', 'mispelt.txt'] }],
    [git.add, { paths: ['a.txt'] }],
  ])
  writeFiles(run.workspace, { 'new.txt': '' })
  fs.rmSync(run.at('a.txt'))
  t.match(await run.play(), ['no_such_file: mispelt.txt', 'Staged a.txt.'])
  t.equal(run.real('status', '--short'), 'D  a.txt\n?? new.txt')
})

t.test('edits in submodules, at any depth, are shown and restored, except in secret files', needs('git'), async (t) => {
  const run = inRepository(t, [
    [git.status, {}],
    [git.diff, {}],
    [git.diff, { path: 'lib/deep/d.txt' }],
    [git.diff, { path: 'a.txt' }],
    [git.log, { path: 'lib/deep/d.txt' }],
    [git.add, { paths: ['lib/c.txt'] }],
    [git.restore, { paths: ['lib'] }],
  ])
  addSubmodule(t, run.real, 'lib', { 'c.txt': 'one\n', '.env': 'PLANTED' })
  addSubmodule(t, gitAt(run.at('lib')), 'deep', { 'd.txt': 'one\n' })
  commitAll(run.real, 'Update lib')
  writeFiles(run.at('lib'), { 'c.txt': 'two\n', 'deep/d.txt': 'three\n', 'new.txt': '', '.env': 'PLANTED 2' })
  const results = await run.play()
  t.match(results, [
    /^On branch main.\nIn the submodule lib\/:\n M lib\/c.txt\n\?\? lib\/new.txt\nIn .*\n M lib\/deep\/d.txt$/,
    /^diff --git a\/lib\/c.txt b\/lib\/c.txt.*\+two.*\+three$/s,
    /^diff --git a\/lib\/deep\/d.txt.*\+three$/s,
    'No differences.',
    /^\w+ [\d-]+ Ada: Begin$/,
    /^git_refused.*submodule: lib\/c.txt/,
    'Restored lib/c.txt, lib/deep/d.txt.',
  ])
  t.notMatch(results.join(), /PLANTED|\.env/)
  t.same(['lib/c.txt', 'lib/deep/d.txt', 'lib/.env'].map(run.read), ['one\n', 'one\n', 'PLANTED 2'])
})

t.test('a commit in a submodule is shown, also from a workspace in a subfolder', needs('git'), async (t) => {
  const calls = [
    [git.status, {}],
    [git.diff, { ref: 'HEAD' }],
  ]
  const run = inRepository(t, calls, { agentOptions: { workspace: 'app' } })
  addSubmodule(t, run.real, 'app/lib', { 'c.txt': 'one\n' })
  addSubmodule(t, run.real, 'other', { 'c.txt': 'one\n' })
  writeFiles(run.workspace, { 'app/lib/c.txt': 'two\n', 'other/c.txt': 'two\n' })
  commitAll(gitAt(run.at('app/lib')), 'Move on')
  t.match(await run.play(), [/^On branch main.\n M lib$/, /\+Subproject commit.*a\/lib\/c.txt.*-one\n\+two$/s])
})

t.test("a submodule whose .git leads to another's repository is skipped, with a warning", needs('git'), async (t) => {
  const other = scratch(t, { 'private.txt': 'PLANTED\n' })
  initRepository(other)
  const plants = [
    (dotGit) => fs.writeFileSync(dotGit, `gitdir: ${other}/.git`),
    (dotGit) => fs.symlinkSync(`${other}/.git`, dotGit),
    (dotGit) => {
      writeFiles(dotGit, { HEAD: 'ref: refs/heads/main\n' })
      for (const name of ['objects', 'refs', 'index']) fs.symlinkSync(`${other}/.git/${name}`, `${dotGit}/${name}`)
    },
  ]
  for (const plant of plants) {
    const run = inRepository(t, [[git.diff, {}]])
    addSubmodule(t, run.real, 'lib', { 'c.txt': 'one\n' })
    run.real('submodule', 'deinit', 'lib')
    plant(run.at('lib/.git'))
    t.notMatch((await run.play()).join(), /PLANTED|private/)
    t.same(await run.warnings(), ['submodule_skipped'])
  }
})

t.test('restore takes files from the index or from a commit, and deletes none', needs('git'), async (t) => {
  const calls = [
    [git.restore, { paths: ['a.txt', 'mispelt.txt'] }],
    [git.restore, { paths: ['new.txt'] }],
    [git.restore, { paths: ['a.txt', 'dir/[b].txt'] }],
    [git.diff, { ref: 'HEAD', path: 'a.txt' }],
    [git.restore, { paths: ['.'], ref: 'HEAD' }],
  ]
  const run = inRepository(t, calls, { files: { 'a.txt': 'one\n', 'dir/[b].txt': 'one\n' } })
  writeFiles(run.workspace, { 'a.txt': 'staged\n', 'added.txt': '' })
  run.real('add', '.', ':!.stepbook')
  writeFiles(run.workspace, { 'a.txt': 'unstaged\n', 'new.txt': '' })
  fs.rmSync(run.at('dir'), { recursive: true })
  t.match(await run.play(), [
    'no_such_file',
    'Nothing to restore',
    'Restored a.txt, dir/[b].txt.',
    /\+staged$/,
    'Restored a.txt.',
  ])
  t.equal(run.real('status', '--short'), 'A  added.txt\n?? new.txt')
})

t.test('restore never overwrites or removes a protected file', needs('git'), async (t) => {
  const files = { '.env': 'old', 'tests/a': 'old', config: 'old', 'keys/a': 'old', 'a.txt': 'old' }
  const calls = [['.env'], ['a.txt', 'tests'], ['config'], ['keys/a']].map((paths) => [git.restore, { paths }])
  const run = inRepository(t, calls, { files, agentOptions: { sandbox: { read: ['tests'] } } })
  for (const name of ['config', 'keys']) fs.rmSync(run.at(name), { recursive: true })
  const now = { '.env': 'new', 'tests/a': 'new', 'config/.env': 'new', keys: 'new', 'a.txt': 'new' }
  writeFiles(run.workspace, now)
  t.match(await run.play(), [/^path_refused/, /^git_refused/, /^git_refused/, /^git_refused/])
  t.same(Object.keys(now).map(run.read), Object.values(now))
})

t.test('a restore interrupted by a crash reports and records its files', needs('git'), async (t) => {
  const run = inRepository(t, [[git.restore, { paths: ['.'] }]])
  writeFiles(run.workspace, { 'a.txt': 'two\n' })
  t.same([await run.play(), await run.repeatLastCall()], [['Restored a.txt.'], ['Restored a.txt.']])
  t.same((await run.step('work/git.restore')).wrote, [run.at('a.txt')])
})

t.test('a flow that takes every git tool has the same ones as when its runs were recorded', async (t) => {
  t.same(Object.keys(git), ['status', 'diff', 'log', 'add', 'commit', 'branch', 'checkout'])
})

t.test('a diff of a file that is not UTF-8 says so', needs('git'), async (t) => {
  const run = inRepository(t, [[git.diff, {}]])
  writeFiles(run.workspace, { 'a.txt': Buffer.from('café\n', 'latin1') })
  t.match(await run.play(), [/not UTF-8/])
})
