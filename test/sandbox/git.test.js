import fs from 'node:fs'
import path from 'node:path'
import { exec, step } from 'stepbook'
import t from 'tap'
import { addSubmodule, gitAt, initRepository } from '../support/git.js'
import { needs } from '../support/programs.js'
import { harness, ROOMY, scratch, writeFiles } from '../support/run.js'
import { setEnv } from '../support/tools.js'

setEnv(t, { HOME: scratch(t), XDG_CONFIG_HOME: undefined })
const REAL = needs('bwrap', 'git')

/** Runs a script in a sandbox with these envelope settings, and returns its output. */
async function inside(run, script, { sandbox, workspace } = {}) {
  const command = () => exec('try', ['sh', '-c', script], { sandbox: true })
  const { output, error } = await run.run(() => step('in', command, { workspace }), { envelope: { ...ROOMY, sandbox } })
  if (error) throw error
  return output.stdout
}

/** A run whose workspace is a linked worktree of the repository at `main`. */
function inWorktree(t) {
  const main = scratch(t, { 'a.txt': 'one\n' })
  const run = harness(t)
  initRepository(main)('worktree', 'add', '-b', 'task', run.workspace)
  return { ...run, main }
}

t.test('git reads the history and the changes in a linked worktree', REAL, async (t) => {
  const run = inWorktree(t)
  gitAt(run.main)('gc')
  addSubmodule(t, gitAt(run.workspace), 'lib', { 'c.txt': 'one\n' })
  const script = 'echo two > a.txt; git status -sb; git log --format=%s; git diff | tail -1; git -C lib log --format=%s'
  t.equal(await inside(run, script), '## task\n M a.txt\nAdd lib\nBegin\n+two\nBegin\n')
  t.same(await run.warnings(), [])
})

t.test("a command in a worktree can neither write git's data nor see another checkout", REAL, async (t) => {
  const run = inWorktree(t)
  gitAt(run.main)('worktree', 'add', path.join(scratch(t), 'other'))
  writeFiles(run.main, { 'notes.txt': 'PLANTED' })
  const script = `own=$(git rev-parse --git-dir); cd ${run.main}; ls -A . .git/worktrees/other; cat notes.txt .git/index
    mkdir .git/hooks && echo hooks
    for f in .git/config .git/hooks/pre-commit .git/refs/heads/x $own/config.worktree $own/commondir ${run.workspace}/.git
    do (echo x >> $f) && echo $f; done`
  t.equal(await inside(run, script), '.:\n.git\n')
})

t.test('git works in a worktree of a bare repository, in a nested worktree and in a submodule', REAL, async (t) => {
  const layouts = [
    (real, at) => {
      const bare = path.join(scratch(t), 'bare.git')
      real('clone', '--bare', '.', bare)
      gitAt(bare)('worktree', 'add', at)
    },
    (real) => real('worktree', 'add', 'part'),
    (real) => addSubmodule(t, real, 'part', { 'c.txt': '' }),
  ]
  for (const lay of layouts) {
    const run = harness(t, { files: { 'a.txt': '' } })
    lay(initRepository(run.workspace), path.join(run.workspace, 'part'))
    t.equal(await inside(run, 'git log --format=%s; git status -s; ls ..', { workspace: 'part' }), 'Begin\npart\n')
  }
})

t.test("hiding either checkout's .git hides the history", REAL, async (t) => {
  for (const checkout of ['workspace', 'main']) {
    const run = inWorktree(t)
    const sandbox = { hide: [path.join(run[checkout], '.git')] }
    t.equal(await inside(run, `git log; ls ${run.main}/.git`, { sandbox }), '')
  }
})

t.test('a .git file that a model could have planted opens no repository, and gets a warning', REAL, async (t) => {
  const { main, workspace } = inWorktree(t)
  const plants = [
    { '.git': `gitdir: ${main}/.git` },
    { '.git': fs.readFileSync(path.join(workspace, '.git'), 'utf8') },
    {
      '.git': 'gitdir: own',
      'own/HEAD': 'ref: refs/heads/main',
      'own/commondir': `${main}/.git`,
      'own/gitdir': '../.git',
    },
  ]
  for (const files of plants) {
    const run = harness(t, { files })
    t.equal(await inside(run, `git log; ls ${main}/.git`), '')
    t.same(await run.warnings(), ['sandbox_git_unavailable'])
  }
})

function withSecretNames(t) {
  const run = harness(t, { files: { '.npmrc': 'a\n', 'certs/test.pem': 'b\n', '.gitignore': '.env' } })
  addSubmodule(t, initRepository(run.workspace), 'lib', { '.env.test': 'c\n' })
  writeFiles(run.workspace, { '.env': 'PLANTED' })
  return run
}
const READ_ALL = 'cat .npmrc certs/test.pem lib/.env.test .env'

t.test('committed files that are empty in the sandbox are named in a warning', REAL, async (t) => {
  const run = withSecretNames(t)
  t.equal(await inside(run, READ_ALL), '')
  t.same(await run.warnings(), ['sandbox_hides_committed'])
  t.match(await run.records('warn'), [{ message: ': .npmrc, certs/test.pem, lib/.env.test. ' }])
})

t.test('the files that the envelope shows have their content, so that git status is right', REAL, async (t) => {
  const run = withSecretNames(t)
  const show = ['.npmrc', 'certs', 'lib/.env.test'].map((name) => path.join(run.workspace, name))
  t.equal(await inside(run, `${READ_ALL}; git status -s`, { sandbox: { show } }), 'a\nb\nc\n')
  t.same(await run.warnings(), [])
})

t.test('hide overrides show, and a link cannot lead show to a secret', REAL, async (t) => {
  const hidden = withSecretNames(t)
  const files = ['.npmrc', 'certs', 'lib/.env.test'].map((name) => path.join(hidden.workspace, name))
  t.equal(await inside(hidden, READ_ALL, { sandbox: { show: files, hide: files } }), '')
  t.same(await hidden.warnings(), [])

  const linked = withSecretNames(t)
  const link = path.join(linked.workspace, '.env.test')
  fs.symlinkSync('.env', link)
  await t.rejects(inside(linked, READ_ALL, { sandbox: { show: [link] } }), { code: 'bad_sandbox_path' })
})
