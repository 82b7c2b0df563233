import { StepbookError } from '../../errors.js'
import { linesOf, pageOf, withEncodingNotice, type Paging } from '../page.js'
import { SUBMODULE_COMMITS, type Repository } from './repository.js'

const DEFAULT_COMMITS = 20

/** The branch, and the changes that the model may see. */
export async function status(repository: Repository, { offset }: Paging): Promise<string> {
  const branch = (await repository.git(['branch', '--show-current'])).trim()
  const lines: string[] = []
  for (const each of [repository, ...(await repository.submodules())]) {
    const changes = await each.changes(['.'], SUBMODULE_COMMITS)
    if (changes.length > 0 && each !== repository) lines.push(`In the submodule ${each.submodulePath}:`)
    for (const { code, name } of changes) lines.push(`${code} ${each.workspacePath(name)}`)
  }
  return pageOf([branch ? `On branch ${branch}.` : 'On no branch.', ...(lines.length > 0 ? lines : ['No changes.'])], {
    offset,
  })
}

/** A page of a patch, without the files that the model may not read. */
export async function diff(
  repository: Repository,
  { path = '.', staged, ref, offset }: { path?: string; staged?: boolean; ref?: string; offset?: number },
): Promise<string> {
  const commit = ref && (await existingCommit(repository, ref))
  let patch = ''
  for (const each of [repository, ...(await repository.submodules([path]))]) {
    const sides = [...(staged ? ['--cached'] : []), ...(commit ? [await each.commitAt(commit)] : [])]
    patch += await patchOf(each, [SUBMODULE_COMMITS, ...sides, '--', ...each.pathspecs([path])])
  }
  return patch === '' ? 'No differences.' : withEncodingNotice(pageOf(linesOf(patch), { offset }))
}

async function patchOf(repository: Repository, wanted: readonly string[]): Promise<string> {
  const { prefix, submodulePath } = repository
  const hidden = (await repository.changedFiles(wanted)).filter((name) => !repository.allows('read', name))
  return repository.git([
    'diff',
    ...['--no-ext-diff', '--no-textconv', '--no-color', '--no-renames', '--submodule=short'],
    ...[`--relative=${prefix}`, `--src-prefix=a/${submodulePath}`, `--dst-prefix=b/${submodulePath}`],
    ...wanted,
    ...hidden.map((name) => `:(exclude,literal)${name}`),
  ])
}

/** A line for each of the latest commits that touch the workspace, or a path in it. */
export async function log(
  outermost: Repository,
  { path, offset = 1, limit = DEFAULT_COMMITS }: { path?: string } & Paging,
): Promise<string> {
  const submodules = path === undefined ? [] : await outermost.submodules([path])
  const repository = submodules.findLast((each) => each.contains(path ?? '.')) ?? outermost
  if (!(await repository.commitOf('HEAD'))) return 'No commits.'
  // A pathspec omits empty commits, so none is passed for the repository root.
  const paths = path === undefined && repository.prefix === '' ? [] : repository.pathspecs([path ?? '.'])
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
