// Finds and removes what runs leave in a repository: their worktrees and their private refs. It never changes a branch.
import fs from 'node:fs'
import path from 'node:path'
import { codeOf } from '../errors.js'
import { realPath, statsOf } from '../paths.js'
import { hardenedGit, itemsOf, linesOf, readOnlyGit, succeeds } from './git.js'

/** What git knows of a linked worktree. */
interface Registration {
  /** The folder that has the repository's refs and objects. */
  gitData: string
  isLocked: boolean
}

/**
 * Returns nothing unless the repository points back at this folder. A worktree that was copied, or whose `.git` a
 * command has rewritten, may name any repository.
 */
export function registrationOf(worktree: string): Registration | undefined {
  const pathIn = (folder: string, name: string): string | undefined => {
    const file = path.join(folder, name)
    if (!statsOf(file)?.isFile()) return undefined
    const named = fs.readFileSync(file, 'utf8').replace(/^gitdir: /, '')
    return realPath(path.resolve(folder, named.trim()))
  }
  const own = pathIn(worktree, '.git')
  if (own === undefined || pathIn(own, 'gitdir') !== realPath(path.join(worktree, '.git'))) return undefined
  const gitData = pathIn(own, 'commondir')
  return gitData === undefined ? undefined : { gitData, isLocked: fs.existsSync(path.join(own, 'locked')) }
}

/** The folder that has the refs and objects of the repository around a folder, if there is one. */
export async function gitDataAround(folder: string): Promise<string | undefined> {
  if (!fs.existsSync(folder)) return undefined
  try {
    return realPath(path.resolve(folder, (await readOnlyGit(folder)(['rev-parse', '--git-common-dir'])).trim()))
  } catch (error) {
    if (codeOf(error) === 'git_failed' || codeOf(error) === 'no_such_program') return undefined
    throw error
  }
}

/** The whole names of the refs in a namespace. */
export async function refsUnder(gitData: string, namespace: string): Promise<string[]> {
  return linesOf(await readOnlyGit(gitData)(['for-each-ref', '--format=%(refname)', `${namespace}/`]))
}

/** Deletes them all, or none. One that points at a branch goes without that branch. */
export async function deleteRefs(gitData: string, refs: readonly string[]): Promise<void> {
  const git = await hardenedGit(gitData)
  await git(['update-ref', '--no-deref', '--stdin'], refs.map((ref) => `delete ${ref}\n`).join(''))
}

/** Has git forget a worktree whose folder is gone. Resolves with whether it knew of one there. */
export async function unregisterWorktree(gitData: string, worktree: string): Promise<boolean> {
  return !fs.existsSync(worktree) && succeeds(readOnlyGit(gitData)(['worktree', 'remove', '--', worktree]))
}

/** How many commits these revisions have that no branch or tag has. */
export async function countUnbranched(folder: string, revisions: readonly string[]): Promise<number> {
  const args = ['rev-list', '--count', '--ignore-missing', ...revisions, '--not', '--branches', '--tags', '--remotes']
  return Number(await readOnlyGit(folder)(args))
}

/** Filters paths in a worktree to those that its HEAD lacks, or has with other contents. Ignored files count too. */
export async function uncommittedAmong(worktree: string, names: readonly string[]): Promise<string[]> {
  const git = await hardenedGit(worktree)
  const committed = new Set(itemsOf(await git(['ls-tree', '-r', '-z', '--name-only', 'HEAD'])))
  const changes = await git(['status', '--porcelain', '-z', '--no-renames', '-uno', '--ignore-submodules=all'])
  for (const entry of itemsOf(changes)) committed.delete(entry.slice(3))
  return names.filter((name) => !committed.has(name))
}
