import path from 'node:path'
import { checkoutAround } from '../git/index.js'
import { isWithin, statsOf } from '../paths.js'
import type { StepHandle } from '../run/index.js'
import { askGit } from './ask-git.js'
import type { Bounds } from './bounds.js'
import type { GitData } from './mounts.js'
import { isGitName } from './names.js'
import { grantAt } from './policy.js'

/** What a worktree needs of the shared git folder. The rest, such as the index, belongs to other checkouts. */
const SHARED = ['HEAD', 'config', 'info', 'lfs', 'objects', 'packed-refs', 'refs', 'reftable', 'shallow']

/** The git data that commands may read if the workspace is a linked worktree or a submodule, whose `.git` is a file. */
export async function linkedGitData(step: StepHandle, bounds: Bounds): Promise<GitData | undefined> {
  const { workspace, hide, tainted } = bounds
  // Worktrees share their history, so hiding the `.git` of any one must hide it.
  if (!statsOf(path.join(workspace, '.git'))?.isFile() || hide.some((file) => isGitName(path.basename(file)))) return
  const checkout = await askGit(step, bounds, checkoutAround)
  if (!checkout || grantAt(bounds, checkout.commonDir)) return

  const { top, gitDir, commonDir, isOwn } = checkout
  // In a folder that a model can write, only a `.git` is read-only. Elsewhere it could forge the pointer back.
  const isForgeable = tainted.some(
    (folder) => isWithin(folder, gitDir) && !path.relative(folder, commonDir).split(path.sep).some(isGitName),
  )
  if (top !== workspace || !isOwn || isForgeable) {
    const message =
      `Git will fail in the sandbox: the workspace's .git leads to ${commonDir}, which cannot be confirmed as its ` +
      'own. If it is, run "git worktree repair", or list that folder under "read" in the sandbox.'
    step.warnOnce('sandbox_git_unavailable', message, workspace)
    return
  }
  const shared = SHARED.map((name) => path.join(commonDir, name))
  return { folder: commonDir, parts: [gitDir, ...shared].filter((file) => statsOf(file)?.isSymbolicLink() === false) }
}
