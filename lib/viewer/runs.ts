import fs from 'node:fs'
import path from 'node:path'
import { messageOf, Refusal } from '../errors.js'
import { byNewest, LiveJournal, overviewFrom, overviewOf, type LiveRun } from '../inspect/index.js'
import { holderOf, journalOf, runFolder, runIds, storeFor, type RunStore } from '../run/index.js'
import { realPathInside } from './real-path.js'
import type { ListedRun } from './api-types.js'
import { runView } from './views/run.js'

/** A journal that has not been requested for this long is dropped from the cache. */
const CACHE_MS = 30_000

/** The runs of one folder. Its caches only save reading: each result is checked against the disk. */
export class Runs {
  private readonly journals = new Map<string, { journal: LiveJournal; expiry: NodeJS.Timeout }>()
  private listed = new Map<string, { version: string; overview: ListedRun }>()

  readonly store: RunStore

  constructor(
    readonly dir: string,
    /** Whether a worker in this process continues the runs, which should then be parked. */
    readonly hasWorker = false,
  ) {
    this.store = storeFor({ dir })
  }

  async read(id: string): Promise<LiveRun> {
    const file = this.journalInside(id)
    if (file === undefined) throw new Refusal('no_such_run', `there is no run "${id}" in ${this.dir}.`)
    const kept = this.journals.get(id) ?? {
      journal: new LiveJournal(journalOf(runFolder(this.dir, id))),
      expiry: setTimeout(() => this.journals.delete(id), CACHE_MS).unref(),
    }
    this.journals.set(id, kept)
    kept.expiry.refresh()
    return kept.journal.read()
  }

  /** Newest first. */
  async list(): Promise<ListedRun[]> {
    const listed: typeof this.listed = new Map()
    for (const id of runIds(this.dir)) {
      const state = this.stateOf(id)
      if (!state) continue
      const { version, isHeld } = state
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

  /** A version that changes whenever the run does. A run that cannot be read is still listed, with the reason. */
  private stateOf(id: string): { version: string; isHeld: boolean } | undefined {
    try {
      const file = this.journalInside(id)
      const stats = file === undefined ? undefined : fs.statSync(file, { throwIfNoEntry: false })
      const isHeld = stats !== undefined && holderOf(runFolder(this.dir, id)) !== undefined
      return stats && { version: `${stats.size} ${stats.mtimeMs} ${isHeld}`, isHeld }
    } catch (error) {
      return { version: messageOf(error), isHeld: false }
    }
  }

  /** Returns undefined for a damaged run, which the plain overview can describe. */
  private async liveOverview(id: string): Promise<ListedRun | undefined> {
    const liveRun = await this.read(id).catch(() => undefined)
    if (!liveRun || liveRun.damage) return undefined
    const { spend, status, questions } = runView(liveRun)
    return { ...overviewFrom(id, liveRun), spend, asking: status === 'running' ? questions[0]?.id : undefined }
  }

  /** Neither an id nor a link may lead out of the runs folder. */
  private journalInside(id: string): string | undefined {
    if (/^\.|[/\0]/.test(id)) return undefined
    const folder = runFolder(this.dir, id)
    const runs = path.dirname(folder)
    return realPathInside(runs, folder) && realPathInside(runs, journalOf(folder))
  }
}
