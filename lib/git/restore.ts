// Recreates a checkout from its captured state, once its commits are in the repository.
import fs from 'node:fs'
import { StepbookError } from '../errors.js'
import { realPath } from '../paths.js'
import { commitsOf, type CheckoutState } from './checkout-state.js'
import { hardenedGit, type Git } from './git.js'
import type { Repository } from './repository.js'

/** Fills a new repository with the refs, HEAD, index and files. The commits are pinned for the run. */
export async function restoreCheckout(repository: Repository, runId: string, code: CheckoutState): Promise<void> {
  const branches = Object.entries({ ...code.branches, ...(code.branch !== null && { [code.branch]: code.head }) })
  await repository.pin(runId, commitsOf(code))
  await repository.setRefs(branches.map(([name, commit]) => [`refs/heads/${name}`, commit]))
  if (code.branch === null) await repository.git(['update-ref', '--no-deref', 'HEAD', code.head])
  else await repository.git(['symbolic-ref', 'HEAD', `refs/heads/${code.branch}`])
  await fillCheckout(repository.git, code)

  const head = await repository.head()
  if (head !== code.head)
    throw new StepbookError('wrong_commit', `${repository.top} is at ${head}, not at ${code.head}.`)
}

/**
 * Adds a worktree to the user's repository, replacing whatever is at that path. `isOnBranch` is false if HEAD had to
 * be left detached, because the name of its branch was taken.
 */
export async function restoreWorktree(
  repository: Repository,
  worktree: string,
  code: CheckoutState,
): Promise<{ isOnBranch: boolean }> {
  const usersBranches = await branchesOutside(repository, realPath(worktree))
  fs.rmSync(worktree, { recursive: true, force: true })
  await repository.git(['worktree', 'add', '--force', '--detach', '--no-checkout', '--', worktree, code.head])
  const git = await hardenedGit(worktree)
  await fillCheckout(git, code)
  return { isOnBranch: await restoreBranches(git, usersBranches, code) }
}

/** Fills an empty checkout, whose HEAD is set, with the files and the index. */
async function fillCheckout(git: Git, { index, files }: CheckoutState): Promise<void> {
  await git(['read-tree', '--reset', '-u', files])
  if (index !== files) await git(['read-tree', '--reset', index])
}

async function branchesOutside({ git }: Repository, worktree: string): Promise<Set<string>> {
  const lines = (await git(['for-each-ref', '--format=%(refname:lstrip=2) %(worktreepath)', 'refs/heads'])).split('\n')
  return new Set(lines.filter((line) => !line.endsWith(` ${worktree}`)).map((line) => line.replace(/ .*/, '')))
}

/**
 * Creates those of the run's branches whose names are free, and returns whether HEAD is back on its branch. HEAD is
 * never put on one of the user's branches, since git would then not let them check it out.
 */
async function restoreBranches(
  git: Git,
  taken: ReadonlySet<string>,
  { branch, branches }: CheckoutState,
): Promise<boolean> {
  const free = Object.entries(branches).filter(([name]) => !taken.has(name))
  let isOnBranch = branch === null
  for (const [name, commit] of free) {
    try {
      await git(['branch', '--force', '--', name, commit])
    } catch {
      // The name conflicts with a branch of the user's, as `a` does with `a/b`. The run's refs still hold the commit.
      continue
    }
    if (name !== branch) continue
    await git(['symbolic-ref', 'HEAD', `refs/heads/${name}`])
    isOnBranch = true
  }
  return isOnBranch
}
