import { StepbookError } from '../../errors.js'
import { listOf } from '../../formats/phrases.js'
import { ancestorsOf, statsOf } from '../../paths.js'
import { currentStep } from '../../run/index.js'
import { recordEdit } from '../../sandbox/index.js'
import { Intent } from '../intent.js'
import { existingCommit } from './reading.js'
import { NO_SUBMODULES, type Repository } from './repository.js'

/** The files to restore in one repository, from a commit or else from its index. */
interface Plan {
  repository: Repository
  commit: string | undefined
  names: string[]
}

/** Restores file by file, since `git restore` on a folder would also overwrite the protected files in it. */
export async function restore(outermost: Repository, input: { paths: string[]; ref?: string }): Promise<string> {
  const { paths, ref } = input
  const commit = ref && (await existingCommit(outermost, ref))
  const plans: Plan[] = []
  for (const each of [outermost, ...(await outermost.submodules(paths))]) {
    plans.push(await planFor(each, paths, commit && (await each.commitAt(commit))))
  }
  const pending = plans.flatMap(({ repository, names }) => names.map((name) => repository.fileOf(name)))
  for (const path of paths) outermost.assertKnown(path, pending)

  // Files that an interrupted call already restored no longer differ, but are still its work.
  const intent = new Intent(currentStep(), input)
  const files = [...new Set([...(intent.earlier?.split('\0') ?? []), ...pending])]
  if (files.length === 0) return 'Nothing to restore: no file there has changed, or git has no version of it.'
  intent.declare(files.join('\0'))
  recordEdit(currentStep(), files)
  for (const plan of plans) if (plan.names.length > 0) await apply(plan)
  const restored = files.map((file) => outermost.workspacePath(file))
  return `Restored ${listOf(restored, 20)}.`
}

async function planFor(repository: Repository, paths: readonly string[], commit: string | undefined): Promise<Plan> {
  // Files that the source lacks are left out, so that nothing is deleted.
  const differing = (...sides: string[]): Promise<string[]> =>
    repository.changedFiles([NO_SUBMODULES, '--diff-filter=a', ...sides, '--', ...repository.pathspecs(paths)])
  const changed = commit ? [...(await differing(commit)), ...(await differing('--cached', commit))] : await differing()
  const names = [...new Set(changed)].filter((name) => repository.allows('read', name))
  for (const name of names) assertRestorable(repository, name)
  await repository.assertUnfiltered(names)
  return { repository, commit, names }
}

function assertRestorable(repository: Repository, name: string): void {
  const refusal = (why: string): StepbookError =>
    new StepbookError('git_refused', `nothing was restored, since ${repository.workspacePath(name)} ${why}.`)
  if (!repository.allows('write', name)) throw refusal('is not yours to change. Name only the other files')
  // Git deletes whatever is in the way, which may be or contain a protected file.
  const file = repository.fileOf(name)
  if (statsOf(file)?.isDirectory()) throw refusal('is now a folder. Remove that first')
  if (ancestorsOf(file).some((folder) => statsOf(folder)?.isDirectory() === false)) {
    throw refusal('has a file or a link where its folder was. Delete that first')
  }
}

async function apply({ repository, commit, names }: Plan): Promise<void> {
  const source = commit ? [`--source=${commit}`, '--staged'] : []
  await repository.git(
    ['restore', '--worktree', ...source, '--pathspec-from-file=-', '--pathspec-file-nul'],
    names.map((name) => `:(literal)${name}\0`).join(''),
  )
}
