import path from 'node:path'
import { codeOf, messageOf, StepbookError } from '../../errors.js'
import {
  checkoutAround,
  configKeysOf,
  disableFiltersAndHooks,
  gitIn,
  itemsOf,
  succeeds,
  type Checkout,
  type Git,
} from '../../git/index.js'
import { isWithin, statsOf } from '../../paths.js'
import type { StepHandle } from '../../run/index.js'
import { boundsOf, type Bounds } from '../../sandbox/index.js'
import { resolveAllowedEntry, accessDenialFor, type Access } from '../files/access.js'
import { MAX_FILE_BYTES, noSuchFile } from '../files/text-file.js'
import { submodulesOf } from './submodules.js'

/** Git enters a submodule to see whether it is dirty, and there that submodule's own config would apply. */
export const NO_SUBMODULES = '--ignore-submodules=all'
/** Compares which commit each submodule is at, for which git does not enter it. */
export const SUBMODULE_COMMITS = '--ignore-submodules=dirty'

/** Used when git has no user identity configured. */
const DEFAULT_AUTHOR = { 'user.name': 'Stepbook', 'user.email': 'stepbook@localhost' }

/** A changed file with its two-letter `git status` code. `name` is relative to the repository root. */
interface Change {
  code: string
  name: string
}

/** The repository that contains the workspace, or a submodule in it, restricted to what a model may see. */
export class Repository {
  private constructor(
    /** Runs git in the repository root. */
    readonly git: Git,
    private readonly checkout: Checkout,
    private readonly step: StepHandle,
    private readonly bounds: Bounds,
    private readonly configKeys: readonly string[],
    private readonly parent?: Repository,
  ) {}

  static async open(step: StepHandle): Promise<Repository> {
    const bounds = boundsOf(step)
    const { workspace, tainted } = bounds
    const plain = gitIn({ folder: workspace, tainted, signal: step.signal })
    const checkout = await checkoutAround(plain, workspace).catch((error: unknown) => {
      throw codeOf(error) === 'git_failed' ? noRepository(messageOf(error)) : error
    })
    if (!checkout.isOwn) throw noRepository('its .git leads to the repository of another folder')
    const repository = await Repository.at(checkout, step, bounds)
    if (
      checkout.top !== workspace &&
      (await succeeds(repository.git(['check-ignore', '--no-index', '--', workspace])))
    ) {
      throw noRepository('the one around it ignores it')
    }
    return repository
  }

  /** Each repository has its own config, and so its own filters and hooks to disable. */
  private static async at(
    checkout: Checkout,
    step: StepHandle,
    bounds: Bounds,
    parent?: Repository,
  ): Promise<Repository> {
    const place = { folder: checkout.top, tainted: bounds.tainted, signal: step.signal }
    const keys = await configKeysOf(gitIn(place))
    const author = Object.entries(DEFAULT_AUTHOR).flatMap(([key, value]) =>
      keys.includes(key) ? [] : `${key}=${value}`,
    )
    const git = gitIn(place, [...disableFiltersAndHooks(keys), ...author, `core.bigFileThreshold=${MAX_FILE_BYTES}`])
    return new Repository(git, checkout, step, bounds, keys, parent)
  }

  private get top(): string {
    return this.checkout.top
  }

  /** The workspace's path relative to the repository root, with a trailing slash. Empty unless it is below the root. */
  get prefix(): string {
    return isWithin(this.bounds.workspace, this.top) ? '' : `${path.relative(this.top, this.bounds.workspace)}/`
  }

  /** A submodule's path relative to the workspace, with a trailing slash. Empty for the workspace's own repository. */
  get submodulePath(): string {
    return this.parent ? `${this.workspacePath('.')}/` : ''
  }

  /** The submodules, at any depth, that are under a model's paths or contain one. Each precedes its own submodules. */
  async submodules(paths: readonly string[] = ['.']): Promise<Repository[]> {
    const files = paths.map((given) => resolveAllowedEntry('read', given, this.bounds))
    const isWanted = (top: string): boolean =>
      this.allows('read', top) && files.some((file) => isWithin(file, top) || isWithin(top, file))
    const found: Repository[] = []
    for (const checkout of await submodulesOf(this.git, this.checkout, {
      step: this.step,
      bounds: this.bounds,
      isWanted,
    })) {
      const submodule = await Repository.at(checkout, this.step, this.bounds, this)
      found.push(submodule, ...(await submodule.submodules(paths)))
    }
    return found
  }

  /** For a commit of the workspace's repository, the commit that it records for this one, or else this one's HEAD. */
  async commitAt(outermost: string): Promise<string> {
    if (!this.parent) return outermost
    const entry = `${await this.parent.commitAt(outermost)}:${path.relative(this.parent.top, this.top)}`
    const recorded = this.parent.git(['rev-parse', '--verify', '--quiet', entry])
    return (await succeeds(recorded)) ? (await recorded).trim() : 'HEAD'
  }

  /**
   * Converts a model's paths to literal pathspecs, so that git reads them as neither options nor patterns. A submodule
   * drops those that have nothing to do with it.
   */
  pathspecs(paths: readonly string[] = ['.']): string[] {
    return paths
      .map((given) => resolveAllowedEntry('read', given, this.bounds))
      .map((file) => (isWithin(file, this.top) ? this.top : file))
      .filter((file) => isWithin(this.top, file))
      .map((file) => `:(literal)${path.relative(this.top, file) || '.'}`)
  }

  /** Whether a model's path is this repository's root or is under it. */
  contains(given: string): boolean {
    return isWithin(this.top, resolveAllowedEntry('read', given, this.bounds))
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

  /** The changed and untracked files under a model's paths that it may see. */
  async changes(paths?: readonly string[], submodules = NO_SUBMODULES): Promise<Change[]> {
    const options = ['--porcelain', '-z', '--untracked-files=all', '--no-renames', submodules]
    return itemsOf(await this.git(['status', ...options, '--', ...this.pathspecs(paths)]))
      .map((item) => ({ code: item.slice(0, 2), name: item.slice(3) }))
      .filter(({ name }) => !name.endsWith('/') && this.allows('read', name))
  }

  /** Throws if a model's path names neither something that exists nor a deletion among these absolute paths. */
  assertKnown(given: string, changed: readonly string[]): void {
    const file = resolveAllowedEntry('read', given, this.bounds)
    if (!statsOf(file) && !changed.some((each) => isWithin(file, each))) throw noSuchFile(given)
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

function noRepository(why: string): StepbookError {
  return new StepbookError('no_repository', `the workspace is not in a git repository (${why}). Use the file tools.`)
}
