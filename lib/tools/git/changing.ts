import { StepbookError } from '../../errors.js'
import { listOf } from '../../formats/phrases.js'
import { currentStep } from '../../run/index.js'
import { recordEdit } from '../../sandbox/index.js'
import { Intent } from '../intent.js'
import { linesOf } from '../page.js'
import { existingCommit } from './reading.js'
import { SUBMODULE_COMMITS, type Repository } from './repository.js'

/** Stages file by file, since `git add` on a folder would also stage the secrets in it. */
export async function add(repository: Repository, { paths }: { paths: string[] }): Promise<string> {
  const changes = await repository.changes(paths)
  const skipped = await submoduleChanges(repository, paths)
  const changed = [...changes.map(({ name }) => repository.fileOf(name)), ...skipped]
  for (const path of paths) repository.assertKnown(path, changed)
  if (changed.length === 0) return 'Nothing to stage: no file there has changed, or git ignores it.'
  const notice = `Only the user can stage changes to a submodule: ${listOf(skipped.map((file) => repository.workspacePath(file)))}.`
  if (changes.length === 0) throw new StepbookError('git_refused', `nothing was staged. ${notice}`)
  const names = changes.filter(({ code }) => code[1] !== ' ').map(({ name }) => name)
  await repository.assertUnfiltered(names)
  if (names.length > 0) {
    await repository.git(['update-index', '--add', '--remove', '--replace', '-z', '--stdin'], `${names.join('\0')}\0`)
  }
  const staged = changes.map(({ name }) => repository.workspacePath(name))
  return `Staged ${listOf(staged, 20)}.${skipped.length > 0 ? ` ${notice}` : ''}`
}

/** The absolute paths of the changed files in submodules, and of the submodules that are at another commit. */
async function submoduleChanges(repository: Repository, paths: readonly string[]): Promise<string[]> {
  const submodules = await repository.submodules(paths)
  if (submodules.length === 0) return []
  const tops = submodules.map((submodule) => submodule.fileOf('.'))
  const files = (await repository.changes(paths, SUBMODULE_COMMITS))
    .map(({ name }) => repository.fileOf(name))
    .filter((file) => tops.includes(file))
  for (const submodule of submodules) {
    for (const { name } of await submodule.changes(paths)) files.push(submodule.fileOf(name))
  }
  return files
}

/** Commits what is staged, exactly once for this tool call, even if it is interrupted and repeated. */
export async function commit(repository: Repository, input: { message: string }): Promise<string> {
  const intent = new Intent(currentStep(), input)
  const made = intent.earlier && (await findCommit(repository, intent.earlier))
  if (made) return `Committed ${made}.`

  const staged = await repository.changedFiles(['--cached'])
  if (staged.length === 0) throw new StepbookError('nothing_staged', 'nothing is staged. Call git.add first.')
  if (!staged.every((name) => repository.allows('read', name))) {
    const message = 'the user has staged files that are closed to you, and a commit would take them too. Ask the user.'
    throw new StepbookError('git_refused', message)
  }
  const tree = (await repository.git(['write-tree'])).trim()
  intent.declare(`${tree} ${(await repository.commitOf('HEAD')) ?? ''}`)
  await repository.git(['commit', '--quiet', '--no-status', '--file=-'], input.message)
  return `Committed ${(await repository.git(['rev-parse', '--short', 'HEAD'])).trim()}.`
}

/** Creates a branch at HEAD. A call that is repeated after an interruption accepts the branch that it already made. */
export async function createBranch(repository: Repository, name: string): Promise<string> {
  const intent = new Intent(currentStep(), { name })
  if (!(await repository.commitOf(`refs/heads/${name}`))) {
    intent.declare('create')
    await repository.git(['branch', '--no-track', '--', name])
  } else if (intent.earlier === undefined) {
    throw new StepbookError('branch_exists', `the branch ${name} already exists. Check it out, or choose another name.`)
  }
  return `Created the branch ${name}. Call git.checkout to switch to it.`
}

/** Switches branch, unless that would change a file which the model may not write. */
export async function checkout(repository: Repository, { branch }: { branch: string }): Promise<string> {
  const names = await repository.changedFiles(['HEAD', await existingCommit(repository, `refs/heads/${branch}`), '--'])
  if (!names.every((name) => repository.allows('write', name))) {
    throw new StepbookError('git_refused', `switching to ${branch} would change files that you may not. Ask the user.`)
  }
  await repository.assertUnfiltered(names)
  await repository.git(['switch', '--quiet', '--no-guess', '--no-overwrite-ignore', '--', branch])
  const files = names.map((name) => repository.fileOf(name))
  if (files.length > 0) recordEdit(currentStep(), files)
  return `On branch ${branch}.`
}

/** The recent commit that has this tree and first parent. */
async function findCommit(repository: Repository, treeAndParent: string): Promise<string | undefined> {
  if (!(await repository.commitOf('HEAD'))) return undefined
  const lines = linesOf(await repository.git(['log', '--max-count=100', '--format=%T %P %h']))
  return lines
    .find((line) => line.startsWith(`${treeAndParent} `))
    ?.split(' ')
    .at(-1)
}
