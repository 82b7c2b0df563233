import path from 'node:path'
import { listOf } from '../formats/phrases.js'
import { checkOutSnapshot, ignoredIn, removeWorktree, Snapshots } from '../git/index.js'
import { realPath } from '../paths.js'
import { DEFAULT_DIR, storesIn, worktreeOf } from '../run/index.js'
import { inTemporaryFolder, removeFolder } from '../temporary.js'
import { scratchCopy } from '../testkit/index.js'
import type { Sweep } from './plan.js'

/** Makes a workspace for each new run: a git worktree with the files as they are now, or outside git a copy. */
export class Workspaces {
  private queue: Promise<unknown> = Promise.resolve()

  private constructor(
    private readonly source: string,
    private readonly dir: string,
    private readonly snapshot: string | undefined,
    /** What a person should know of them. */
    readonly note: string,
  ) {}

  static async of({ name, settings }: Sweep): Promise<Workspaces> {
    const [source, dir] = [realPath(settings.workspace), realPath(settings.dir)]
    const ignored = await ignoredIn(source)
    if (!ignored) return new Workspaces(source, dir, undefined, 'Each run works in its own copy of the workspace.')

    const snapshot = await inTemporaryFolder(async (folder) => (await Snapshots.open(source, name, folder)).take())
    const missed = ignored.filter((file) => !`${path.resolve(source, file)}/`.startsWith(`${dir}/`))
    const without = missed.length > 0 ? `, without what git ignores: ${listOf(missed)}` : ''
    return new Workspaces(source, dir, snapshot, `Each run works in its own git worktree${without}.`)
  }

  /** Returns the workspace's path. They are made one at a time, since git does not lock its list of worktrees. */
  make(id: string): Promise<string> {
    const made = this.queue.then(() => this.fill(worktreeOf(this.dir, id)))
    this.queue = made.catch(() => undefined)
    return made
  }

  private async fill(place: string): Promise<string> {
    const { source, dir, snapshot } = this
    // The run has no journal, so what is here was left by a call that was cut off, or by a run that was deleted.
    if (snapshot !== undefined) await removeWorktree(source, place).catch(() => undefined)
    removeFolder(place)
    if (snapshot !== undefined) return checkOutSnapshot(source, snapshot, place)
    scratchCopy(source, place, [dir, ...storesIn(dir), path.join(source, DEFAULT_DIR)])
    return place
  }
}
