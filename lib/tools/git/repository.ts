import fs from 'node:fs'
import path from 'node:path'
import { codeOf, messageOf, StepbookError } from '../../errors.js'
import { configKeysOf, disarm, gitIn, itemsOf, type Git } from '../../git/index.js'
import { isWithin, realPath, statsOf } from '../../paths.js'
import type { StepHandle } from '../../run/index.js'
import { boundsOf, type Bounds } from '../../sandbox/index.js'
import { entryAt, objectionTo, type Use } from '../files/access.js'
import { LARGEST_BYTES, noSuchFile } from '../files/text-file.js'

/** Git enters a submodule to see whether it is dirty, and there that submodule's own config would apply. */
export const NO_SUBMODULES = '--ignore-submodules=all'

/** For a machine on which nobody has told git who they are. */
const DEFAULT_AUTHOR = { 'user.name': 'Stepbook', 'user.email': 'stepbook@localhost' }

/** A file that differs, with the two letters of `git status`. Its name is git's: from the top of the repository. */
interface Change {
  code: string
  name: string
}

/** The repository around the workspace, as far as a model may see it. */
export class Repository {
  private constructor(
    /** Runs at the top of the repository. */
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
    const git = gitIn({ ...place, folder: top }, [...disarm(keys), ...author, `core.bigFileThreshold=${LARGEST_BYTES}`])
    if (top !== bounds.workspace && (await succeeds(git(['check-ignore', '--no-index', '--', bounds.workspace])))) {
      throw noRepository('the one around it ignores it')
    }
    return new Repository(git, top, bounds, keys)
  }

  /** What git's names for the workspace's files begin with. */
  get prefix(): string {
    return this.top === this.bounds.workspace ? '' : `${path.relative(this.top, this.bounds.workspace)}/`
  }

  /** A model's path as git must be given it, so that it is neither an option nor a pattern. */
  pathspec(given = '.'): string {
    return `:(literal)${path.relative(this.top, entryAt('read', given, this.bounds)) || '.'}`
  }

  fileOf(name: string): string {
    return path.resolve(this.top, name)
  }

  /** Git's name for a file as the model knows it: from the workspace. */
  shown(name: string): string {
    return path.relative(this.bounds.workspace, this.fileOf(name))
  }

  allows(use: Use, name: string): boolean {
    return objectionTo(use, this.fileOf(name), this.bounds) === undefined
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
    const file = entryAt('read', given, this.bounds)
    if (!statsOf(file) && !changes.some(({ name }) => isWithin(file, this.fileOf(name)))) throw noSuchFile(given)
  }

  /** All the files that `git diff` would show for these arguments, hidden ones too. */
  async differing(args: readonly string[]): Promise<string[]> {
    return itemsOf(await this.git(['diff', '--name-only', '-z', '--no-renames', ...args]))
  }

  /** The id of a commit. Nothing else that a revision can name is taken, since a blob may be a secret file. */
  async commitOf(revision: string): Promise<string | undefined> {
    const found = this.git(['rev-parse', '--verify', '--quiet', '--end-of-options', `${revision}^{commit}`])
    return (await succeeds(found)) ? (await found).trim() : undefined
  }

  /** Filters never run here, and without its filter such a file would be stored or restored in the wrong form. */
  async assertUnfiltered(names: readonly string[]): Promise<void> {
    if (names.length === 0 || !this.configKeys.some((key) => key.startsWith('filter.'))) return
    const found = await this.git(['check-attr', '--stdin', '-z', 'filter'], `${names.join('\0')}\0`)
    for (const [, name = '', filter] of found.matchAll(/([^\0]*)\0filter\0([^\0]*)\0/g)) {
      if (!this.configKeys.some((key) => key.startsWith(`filter.${filter}.`))) continue
      const message = `${this.shown(name)} needs the git filter "${filter}", which is not run. Ask the user.`
      throw new StepbookError('git_refused', message)
    }
  }
}

async function topOf(git: Git, workspace: string): Promise<string> {
  const found = await git(['rev-parse', '--show-toplevel', '--git-dir', '--git-common-dir']).catch((error: unknown) => {
    throw codeOf(error) === 'git_failed' ? noRepository(messageOf(error)) : error
  })
  const [top = '', own = '', common = ''] = found.split('\n').map((line) => realPath(path.resolve(workspace, line)))

  // A command can plant a `.git` that points at any other repository. A real worktree or submodule points back.
  const backlink = path.join(own, 'gitdir')
  const pointsBack = async (): Promise<boolean> =>
    fs.existsSync(backlink)
      ? realPath(path.resolve(own, fs.readFileSync(backlink, 'utf8').trim())) === path.join(top, '.git')
      : succeeds(git(['config', '--local', '--get', 'core.worktree']))
  if (isWithin(top, workspace) && isWithin(common, own) && (own === path.join(top, '.git') || (await pointsBack())))
    return top
  throw noRepository('its .git leads to the repository of another folder')
}

function noRepository(why: string): StepbookError {
  return new StepbookError('no_repository', `the workspace is not in a git repository (${why}). Use the file tools.`)
}

/** Whether git exits with 0. Any other failure is passed on. */
async function succeeds(run: Promise<unknown>): Promise<boolean> {
  try {
    await run
    return true
  } catch (error) {
    if (codeOf(error) === 'git_failed') return false
    throw error
  }
}
