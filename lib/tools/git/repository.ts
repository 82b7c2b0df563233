import fs from 'node:fs'
import path from 'node:path'
import { codeOf, messageOf, StepbookError } from '../../errors.js'
import { configKeysOf, disableFiltersAndHooks, gitIn, itemsOf, type Git } from '../../git/index.js'
import { isWithin, realPath, statsOf } from '../../paths.js'
import type { StepHandle } from '../../run/index.js'
import { boundsOf, type Bounds } from '../../sandbox/index.js'
import { resolveAllowedEntry, accessDenialFor, type Access } from '../files/access.js'
import { MAX_FILE_BYTES, noSuchFile } from '../files/text-file.js'

/** Git enters a submodule to see whether it is dirty, and there that submodule's own config would apply. */
export const NO_SUBMODULES = '--ignore-submodules=all'

/** Used when git has no user identity configured. */
const DEFAULT_AUTHOR = { 'user.name': 'Stepbook', 'user.email': 'stepbook@localhost' }

/** A changed file with its two-letter `git status` code. `name` is relative to the repository root. */
interface Change {
  code: string
  name: string
}

/** The repository that contains the workspace, restricted to what a model may see. */
export class Repository {
  private constructor(
    /** Runs git in the repository root. */
    readonly git: Git,
    private readonly top: string,
    private readonly bounds: Bounds,
    private readonly configKeys: readonly string[],
  ) {}

  static async open(step: StepHandle): Promise<Repository> {
    const bounds = boundsOf(step)
    const place = { folder: bounds.workspace, tainted: bounds.tainted, signal: step.signal }
    const plain = gitIn(place)
    const top = await topOf(plain, bounds.workspace)
    const keys = await configKeysOf(plain)
    const author = Object.entries(DEFAULT_AUTHOR).flatMap(([key, value]) =>
      keys.includes(key) ? [] : `${key}=${value}`,
    )
    const git = gitIn({ ...place, folder: top }, [
      ...disableFiltersAndHooks(keys),
      ...author,
      `core.bigFileThreshold=${MAX_FILE_BYTES}`,
    ])
    if (top !== bounds.workspace && (await succeeds(git(['check-ignore', '--no-index', '--', bounds.workspace])))) {
      throw noRepository('the one around it ignores it')
    }
    return new Repository(git, top, bounds, keys)
  }

  /** The workspace's path relative to the repository root, with a trailing slash. Empty if they are the same. */
  get prefix(): string {
    return this.top === this.bounds.workspace ? '' : `${path.relative(this.top, this.bounds.workspace)}/`
  }

  /** Converts a model's path to a literal pathspec, so that git reads it as neither an option nor a pattern. */
  pathspec(given = '.'): string {
    return `:(literal)${path.relative(this.top, resolveAllowedEntry('read', given, this.bounds)) || '.'}`
  }

  fileOf(name: string): string {
    return path.resolve(this.top, name)
  }

  /** Converts a path relative to the repository root to one relative to the workspace, as the model sees it. */
  workspacePath(name: string): string {
    return path.relative(this.bounds.workspace, this.fileOf(name))
  }

  allows(use: Access, name: string): boolean {
    return accessDenialFor(use, this.fileOf(name), this.bounds) === undefined
  }

  /** The changed and untracked files under these pathspecs that the model may see. */
  async changes(pathspecs: readonly string[]): Promise<Change[]> {
    const options = ['--porcelain', '-z', '--untracked-files=all', '--no-renames', NO_SUBMODULES]
    return itemsOf(await this.git(['status', ...options, '--', ...pathspecs]))
      .map((item) => ({ code: item.slice(0, 2), name: item.slice(3) }))
      .filter(({ name }) => !name.endsWith('/') && this.allows('read', name))
  }

  /** Throws if a model's path names neither something that exists nor a deletion among these changes. */
  assertKnown(given: string, changes: readonly Change[]): void {
    const file = resolveAllowedEntry('read', given, this.bounds)
    if (!statsOf(file) && !changes.some(({ name }) => isWithin(file, this.fileOf(name)))) throw noSuchFile(given)
  }

  /** All the files that `git diff` would show for these arguments, including hidden ones. */
  async changedFiles(args: readonly string[]): Promise<string[]> {
    return itemsOf(await this.git(['diff', '--name-only', '-z', '--no-renames', ...args]))
  }

  /** Resolves a revision to a commit id. Other object types are not accepted, since a blob may be a secret file. */
  async commitOf(revision: string): Promise<string | undefined> {
    const found = this.git(['rev-parse', '--verify', '--quiet', '--end-of-options', `${revision}^{commit}`])
    return (await succeeds(found)) ? (await found).trim() : undefined
  }

  /**
   * Throws if a file needs a git filter. Filters never run here, so it would be stored or restored in the wrong form.
   */
  async assertUnfiltered(names: readonly string[]): Promise<void> {
    if (names.length === 0 || !this.configKeys.some((key) => key.startsWith('filter.'))) return
    const found = await this.git(['check-attr', '--stdin', '-z', 'filter'], `${names.join('\0')}\0`)
    for (const [, name = '', filter] of found.matchAll(/([^\0]*)\0filter\0([^\0]*)\0/g)) {
      if (!this.configKeys.some((key) => key.startsWith(`filter.${filter}.`))) continue
      const message = `${this.workspacePath(name)} needs the git filter "${filter}", which is not run. Ask the user.`
      throw new StepbookError('git_refused', message)
    }
  }
}

async function topOf(git: Git, workspace: string): Promise<string> {
  const found = await git(['rev-parse', '--show-toplevel', '--git-dir', '--git-common-dir']).catch((error: unknown) => {
    throw codeOf(error) === 'git_failed' ? noRepository(messageOf(error)) : error
  })
  const [top = '', gitDir = '', common = ''] = found.split('\n').map((line) => realPath(path.resolve(workspace, line)))

  // A command can plant a `.git` that points at any other repository. A real worktree or submodule points back.
  const backlink = path.join(gitDir, 'gitdir')
  const pointsBack = async (): Promise<boolean> =>
    fs.existsSync(backlink)
      ? realPath(path.resolve(gitDir, fs.readFileSync(backlink, 'utf8').trim())) === path.join(top, '.git')
      : succeeds(git(['config', '--local', '--get', 'core.worktree']))
  if (
    isWithin(top, workspace) &&
    isWithin(common, gitDir) &&
    (gitDir === path.join(top, '.git') || (await pointsBack()))
  )
    return top
  throw noRepository('its .git leads to the repository of another folder')
}

function noRepository(why: string): StepbookError {
  return new StepbookError('no_repository', `the workspace is not in a git repository (${why}). Use the file tools.`)
}

/** Whether git exits with 0. Errors other than `git_failed` are rethrown. */
async function succeeds(run: Promise<unknown>): Promise<boolean> {
  try {
    await run
    return true
  } catch (error) {
    if (codeOf(error) === 'git_failed') return false
    throw error
  }
}
