import path from 'node:path'
import { Refusal } from '../errors.js'
import {
  byNewest,
  LiveJournal,
  LiveStoredRun,
  overviewFrom,
  overviewOf,
  type Follower,
  type LiveRun,
} from '../inspect/index.js'
import { journalOf, runFolder, type RunStore } from '../run/index.js'
import { realPathInside } from './real-path.js'
import type { ListedRun } from './api-types.js'
import { runView } from './views/run.js'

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
        overview: live ?? (known?.version === version ? known.overview : await overviewOf(this.store, id)),
      })
    }
    this.listed = listed
    return [...listed.values()].map(({ overview }) => overview).sort(byNewest)
  }

  /** Returns undefined for a damaged run, which the plain overview can describe. */
  private async liveOverview(id: string): Promise<ListedRun | undefined> {
    const liveRun = await this.read(id).catch(() => undefined)
    if (!liveRun || liveRun.damage) return undefined
    const { spend, status, questions } = runView(liveRun)
    return { ...overviewFrom(id, liveRun), spend, asking: status === 'running' ? questions[0]?.id : undefined }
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
