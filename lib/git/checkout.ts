// Finds the checkout around a folder that a model may have written to.
import fs from 'node:fs'
import path from 'node:path'
import { isWithin, realPath } from '../paths.js'
import { itemsOf, succeeds, type Git } from './git.js'

/** The real paths of a working tree and its git data. */
export interface Checkout {
  top: string
  gitDir: string
  /** Has the objects, refs and config. It differs from `gitDir` only in a linked worktree. */
  commonDir: string
  /** Whether the git data belongs to this working tree. A command can plant a `.git` that points at any repository. */
  isOwn: boolean
}

/** The checkout around the folder that `git` runs in. Throws `git_failed` if there is none. */
export async function checkoutAround(git: Git, folder: string): Promise<Checkout> {
  const found = await git(['rev-parse', '--show-toplevel', '--git-dir', '--git-common-dir'])
  const [top = '', gitDir = '', commonDir = ''] = found.split('\n').map((line) => realPath(path.resolve(folder, line)))

  // A real worktree or submodule points back.
  const backlink = path.join(gitDir, 'gitdir')
  const pointsBack = async (): Promise<boolean> =>
    fs.existsSync(backlink)
      ? realPath(path.resolve(gitDir, fs.readFileSync(backlink, 'utf8').trim())) === path.join(top, '.git')
      : succeeds(git(['config', '--local', '--get', 'core.worktree']))
  const isOwn =
    isWithin(top, folder) && isWithin(commonDir, gitDir) && (gitDir === path.join(top, '.git') || (await pointsBack()))
  return { top, gitDir, commonDir, isOwn }
}

/** Filters relative paths to the files that git or a submodule tracks, and the folders that have such a file. */
export async function trackedAmong(git: Git, names: readonly string[]): Promise<string[]> {
  const pathspecs = names.map((name) => `:(literal)${name}`)
  const tracked = itemsOf(await git(['ls-files', '-z', '--recurse-submodules', '--', ...pathspecs]))
  return names.filter((name) => tracked.some((file) => file === name || file.startsWith(`${name}/`)))
}
