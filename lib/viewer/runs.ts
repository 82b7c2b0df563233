import path from 'node:path'
import { messageOf, Refusal } from '../errors.js'
import { byNewest, listBudgets, LiveJournal, LiveStoredRun, type Follower, type LiveRun } from '../inspect/index.js'
import { journalOf, runFolder, type RunStore } from '../run/index.js'
import type { ListedRun, RunList } from './list-types.js'
import { listedLiveRun, listedStoppedRun } from './listed-run.js'
import { realPathInside } from './real-path.js'

/** A journal that has not been requested for this long is dropped from the cache. */
const CACHE_MS = 30_000

/** The runs of one store. Its caches only save reading: each result is checked against the store. */
export class Runs {
  private readonly journals = new Map<string, { journal: Follower; expiry: NodeJS.Timeout }>()
  private listed = new Map<string, { version: string; overview: ListedRun }>()

  readonly dir: string

  constructor(
    readonly store: RunStore,
    /** Whether a worker in this process continues the runs, which should then be parked. */
    readonly hasWorker = false,
  ) {
    this.dir = store.dir
  }

  async read(id: string): Promise<LiveRun> {
    const { store, dir } = this
    if (!this.mayShow(id)) throw new Refusal('no_such_run', `there is no run "${id}" in ${store.location}.`)
    const kept = this.journals.get(id) ?? {
      journal: store.url ? new LiveStoredRun(store, id) : new LiveJournal(journalOf(runFolder(dir, id))),
      expiry: setTimeout(() => this.journals.delete(id), CACHE_MS).unref(),
    }
    this.journals.set(id, kept)
    kept.expiry.refresh()
    return kept.journal.read()
  }

  /** Newest first. */
  async list(): Promise<ListedRun[]> {
    const listed: typeof this.listed = new Map()
    for (const [id, { version, isHeld }] of await this.store.versions()) {
      if (!this.mayList(id)) continue
      const known = this.listed.get(id)
      const live = isHeld ? await this.liveOverview(id) : undefined
      listed.set(id, {
        version,
        overview: live ?? (known?.version === version ? known.overview : await listedStoppedRun(this.store, id)),
      })
    }
    this.listed = listed
    return [...listed.values()].map(({ overview }) => overview).sort(byNewest)
  }

  /** A budget that cannot be read must not hide the runs. */
  async budgets(): Promise<Pick<RunList, 'budgets' | 'budget_error'>> {
    try {
      const budgets = await listBudgets({ dir: this.dir, store: this.store.url })
      return budgets.length > 0 ? { budgets } : {}
    } catch (error) {
      return { budget_error: messageOf(error) }
    }
  }

  /** Returns undefined for a damaged run, which the plain overview can describe. */
  private async liveOverview(id: string): Promise<ListedRun | undefined> {
    const liveRun = await this.read(id).catch(() => undefined)
    return liveRun && !liveRun.damage ? listedLiveRun(id, liveRun) : undefined
  }

  /** Neither an id nor a link may lead out of the runs folder. */
  private mayShow(id: string): boolean {
    if (/^\.|[/\0]/.test(id)) return false
    if (this.store.url) return true
    const folder = runFolder(this.dir, id)
    const runs = path.dirname(folder)
    return Boolean(realPathInside(runs, folder) && realPathInside(runs, journalOf(folder)))
  }

  /** A run that cannot be read is still listed, with the reason. */
  private mayList(id: string): boolean {
    try {
      return this.mayShow(id)
    } catch {
      return true
    }
  }
}
