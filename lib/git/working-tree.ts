// Reads how a working tree differs from its commits.
import fs from 'node:fs'
import path from 'node:path'
import { listOf } from '../formats/phrases.js'
import { hardenedGit, itemsOf, type Git } from './git.js'
import type { Repository } from './repository.js'

const IGNORED = ['--others', '--exclude-standard', '--ignored', '--directory']

/** A path that differs from HEAD, with its two-letter status from `git status --porcelain`. */
export interface Change {
  name: string
  state: string
}

/** The uncommitted changes that a commit could capture. Untracked files in `excluded` are skipped. */
export async function changesIn({ git }: Repository, excluded: ReadonlySet<string> = new Set()): Promise<Change[]> {
  const changes = await status(git, '--untracked-files=all', '--ignore-submodules=all')
  // An untracked folder here is a nested repository.
  return changes.filter(({ state, name }) => state !== '??' || !(excluded.has(name) || name.endsWith('/')))
}

/** The paths that `git status` lists, where an untracked folder is one path. */
export async function dirtyPathsIn(folder: string): Promise<string[]> {
  return (await status(await hardenedGit(folder), '--untracked-files=normal')).map(({ name }) => name)
}

/** The paths that git ignores in a folder. Returns undefined if git tracks no file there. */
export async function ignoredIn(folder: string): Promise<string[] | undefined> {
  try {
    const git = await hardenedGit(folder)
    if ((await git(['ls-tree', '--name-only', 'HEAD'])) === '') return undefined
    return await listFiles(git, ...IGNORED)
  } catch {
    // There is no git, no repository or no commit.
    return undefined
  }
}

/**
 * Describes what a checkout has that its commits lack, one line per kind. `isAccountedFor` takes a path relative to the
 * repository root, and returns true for one that is sent by other means or need not be sent.
 */
export async function leftBehind(
  { top, git }: Repository,
  isAccountedFor: (name: string) => boolean,
): Promise<string[]> {
  const ignored = await listFiles(git, ...IGNORED, '--no-empty-directory')
  const nested = (await listFiles(git, '--others', '--exclude-standard')).filter((name) => name.endsWith('/'))
  const submodules = (await listFiles(git, '--stage')).flatMap((entry) => /^160000 .*?\t(.*)/s.exec(entry)?.[1] ?? [])

  const isUnsent = (entry: string): boolean => {
    const name = entry.replace(/\/$/, '')
    if (name.split('/').includes('.stepbook') || isAccountedFor(name)) return false
    // A folder is accounted for if everything in it is.
    return (
      name === entry ||
      fs
        .readdirSync(path.join(top, name), { withFileTypes: true })
        .some((each) => isUnsent(`${entry}${each.name}${each.isDirectory() ? '/' : ''}`))
    )
  }
  const kinds = {
    'Ignored paths are not sent, or only in part': ignored.filter(isUnsent),
    'Submodules and nested repositories are not sent': [...submodules, ...nested.filter(isUnsent)],
    'LFS files are sent only as pointers': await listFiles(git, '--', ':(attr:filter=lfs)'),
  }
  return Object.entries(kinds).flatMap(([what, names]) => (names.length > 0 ? `${what}: ${listOf(names, 10)}` : []))
}

async function status(git: Git, ...flags: string[]): Promise<Change[]> {
  const entries = itemsOf(await git(['status', '--porcelain', '-z', '--no-renames', ...flags]))
  return entries.map((entry) => ({ state: entry.slice(0, 2), name: entry.slice(3) }))
}

async function listFiles(git: Git, ...flags: string[]): Promise<string[]> {
  return itemsOf(await git(['ls-files', '-z', ...flags]))
}
