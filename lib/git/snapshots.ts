import fs from 'node:fs'
import path from 'node:path'
import { messageOf, Refusal } from '../errors.js'
import { hardenedGit, type Git } from './git.js'
import { AUTHOR, pin } from './refs.js'

/**
 * Snapshots a git workspace under private refs. Uses a separate index, so HEAD, the index and branches are unchanged.
 */
export class Snapshots {
  private latest?: string
  private queue: Promise<unknown> = Promise.resolve()
  /** A queued snapshot. It has not started, so it covers every step that ends before it does. */
  private next?: Promise<string | undefined>

  private constructor(
    private readonly git: Git,
    private readonly runId: string,
    private readonly index: { own: string; real: string },
  ) {}

  /** Throws a `Refusal` if the workspace is not in a git repository. */
  static async open(workspace: string, runId: string, runFolder: string): Promise<Snapshots> {
    const own = path.join(runFolder, 'snapshot-index')
    try {
      const real = await (await hardenedGit(workspace))(['rev-parse', '--git-path', 'index'])
      const git = await hardenedGit(workspace, AUTHOR, { GIT_INDEX_FILE: own })
      return new Snapshots(git, runId, { own, real: path.resolve(workspace, real.trim()) })
    } catch (error) {
      throw new Refusal(
        'no_repository',
        `snapshots need a workspace in git, and ${workspace} is not: ${messageOf(error)}`,
      )
    }
  }

  /** Commits the workspace's current state. Returns undefined if nothing has changed since the last snapshot. */
  take(): Promise<string | undefined> {
    this.next ??= this.queue.then(() => {
      this.next = undefined
      return this.commit()
    })
    this.queue = this.next.catch(() => undefined)
    return this.next
  }

  private async commit(): Promise<string | undefined> {
    const { git, index } = this
    if (this.latest === undefined) {
      // The real index knows which ignored files are tracked, and spares git from reading every file.
      fs.rmSync(`${index.own}.lock`, { force: true })
      if (fs.existsSync(index.real)) fs.cpSync(index.real, index.own, { preserveTimestamps: true })
    }
    await git(['add', '--all', '--', '.'])
    const tree = (await git(['write-tree'])).trim()
    const head = (await git(['rev-parse', '--revs-only', 'HEAD'])).trim()
    if (this.latest === `${head} ${tree}`) return undefined

    const parent = head === '' ? [] : ['-p', head]
    const commit = (await git(['commit-tree', ...parent, '-m', `Snapshot of run ${this.runId}`, tree])).trim()
    await pin(git, this.runId, commit)
    this.latest = `${head} ${tree}`
    return commit
  }
}

/** Creates a worktree with a snapshot's HEAD and files, and returns the workspace's path inside it. */
export async function checkOutSnapshot(workspace: string, commit: string, worktree: string): Promise<string> {
  const git = await hardenedGit(workspace)
  const prefix = (await git(['rev-parse', '--show-prefix'])).replace(/\n$/, '')
  await git(['worktree', 'add', '--detach', '--', worktree, commit])
  const head = (await git(['rev-parse', `${commit}^@`])).trim()
  if (head !== '') await (await hardenedGit(worktree))(['reset', '--quiet', head])
  const place = path.resolve(worktree, prefix)
  fs.mkdirSync(place, { recursive: true })
  return place
}

/** Removes a worktree, including its uncommitted changes. */
export async function removeWorktree(workspace: string, worktree: string): Promise<void> {
  const git = await hardenedGit(workspace)
  await git(['worktree', 'remove', '--force', '--', worktree])
}
