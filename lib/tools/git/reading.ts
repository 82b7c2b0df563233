import { StepbookError } from '../../errors.js'
import { linesOf, pageOf, type Paging } from '../page.js'
import { NO_SUBMODULES, type Repository } from './repository.js'

const DEFAULT_COMMITS = 20

/** The branch, and the changes that the model may see. */
export async function status(repository: Repository, { offset }: Paging): Promise<string> {
  const branch = (await repository.git(['branch', '--show-current'])).trim()
  const changes = await repository.changes([repository.pathspec()])
  const lines = changes.map(({ code, name }) => `${code} ${repository.workspacePath(name)}`)
  return pageOf([branch ? `On branch ${branch}.` : 'On no branch.', ...(lines.length > 0 ? lines : ['No changes.'])], {
    offset,
  })
}

/** A page of a patch, without the files that the model may not read. */
export async function diff(
  repository: Repository,
  { path, staged, ref, offset }: { path?: string; staged?: boolean; ref?: string; offset?: number },
): Promise<string> {
  const sides = [...(staged ? ['--cached'] : []), ...(ref ? [await existingCommit(repository, ref)] : [])]
  const wanted = [NO_SUBMODULES, ...sides, '--', repository.pathspec(path)]
  const hidden = (await repository.changedFiles(wanted)).filter((name) => !repository.allows('read', name))
  const options = ['--no-ext-diff', '--no-textconv', '--no-color', '--no-renames', `--relative=${repository.prefix}`]
  const patch = await repository.git([
    'diff',
    ...options,
    ...wanted,
    ...hidden.map((name) => `:(exclude,literal)${name}`),
  ])
  return patch === '' ? 'No differences.' : pageOf(linesOf(patch), { offset })
}

/** A line for each of the latest commits that touch the workspace, or a path in it. */
export async function log(
  repository: Repository,
  { path, offset = 1, limit = DEFAULT_COMMITS }: { path?: string } & Paging,
): Promise<string> {
  if (!(await repository.commitOf('HEAD'))) return 'No commits.'
  // A pathspec omits empty commits, so none is passed for the repository root.
  const paths = path === undefined && repository.prefix === '' ? [] : [repository.pathspec(path)]
  const options = ['--format=%h %as %an: %s', '--no-follow', `--max-count=${offset - 1 + limit}`]
  const lines = linesOf(await repository.git(['log', ...options, '--', ...paths]))
  return lines.length > 0 ? pageOf(lines, { offset }) : 'No commits.'
}

export async function branches(repository: Repository): Promise<string> {
  const lines = linesOf(await repository.git(['branch', '--list', '--no-column', '--format=%(HEAD) %(refname:short)']))
  return lines.length > 0 ? pageOf(lines, {}) : 'No branches.'
}

/** The id of the commit that a revision names. Throws `no_such_ref` if there is none. */
export async function existingCommit(repository: Repository, revision: string): Promise<string> {
  const commit = await repository.commitOf(revision)
  if (commit) return commit
  throw new StepbookError('no_such_ref', `${revision} is not a branch or a commit. See git.branch and git.log.`)
}
