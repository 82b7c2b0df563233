// The workers' index of a runs folder. Each entry is an empty file whose name says when to look at which run. An entry is
// only a hint: the journal decides, and every worker looks at every run once when it starts, so none is ever synced.
// Entries are never changed, and a worker removes only those that it saw before it looked, so no hint is lost to a race.
import { randomBytes } from 'node:crypto'
import fs from 'node:fs'
import path from 'node:path'
import { createFolder, dirOf, queueFolder, runIds } from './layout.js'
import type { NextVisit } from './run-store.js'

const ENTRY = /^(\d+)-[0-9a-f]+-(.+)$/
/** How often a worker checks on a run that another process has, and on an index whose changes are not reported. */
const POLL_MS = 1000

/** Tells workers to look at a run now. It does nothing where no worker has ever run. */
export function noteChange(runFolder: string): void {
  const folder = queueFolder(dirOf(runFolder))
  if (fs.existsSync(folder))
    addEntry(folder, `${Date.now()}-${randomBytes(4).toString('hex')}-${path.basename(runFolder)}`)
}

/** Reports changes in a folder sooner than a poll would. The caller polls too, so a watch that fails only costs time. */
export function watchFolder(folder: string, onChange: (name: string | null) => void): { close(): void } {
  try {
    return fs.watch(folder, { persistent: false }, (_event, name) => onChange(name)).on('error', () => undefined)
  } catch {
    return { close: () => undefined }
  }
}

/** A hint that cannot be written must not fail the run that it is about. */
function addEntry(folder: string, name: string): void {
  try {
    fs.writeFileSync(path.join(folder, name), '')
  } catch {
    // The next worker to start finds the run without it.
  }
}

/** One worker's view of the index. */
export class FolderQueue {
  private readonly folder: string
  /** By run: the names of its entries, and when this worker will look at it. */
  private readonly runs = new Map<string, { names: string[]; at: number }>()
  /** No run is due before this. */
  private earliest = 0
  /** Runs that this worker has not looked at since it started. They come after those that are due. */
  private unchecked: string[] = []
  private readonly visiting = new Set<string>()
  private version?: string
  private watcher?: { close(): void }
  private wake?: () => void
  private fault?: { error: unknown }

  constructor(
    private readonly dir: string,
    private readonly visit: (id: string) => Promise<NextVisit>,
    private readonly options: { concurrency: number; signal: AbortSignal },
  ) {
    this.folder = queueFolder(dir)
  }

  async run(): Promise<void> {
    const { signal } = this.options
    const wake = (): void => this.wake?.()
    signal.addEventListener('abort', wake)
    try {
      for (let polledAt = -Infinity; !signal.aborted && !this.fault;) {
        if (performance.now() - polledAt >= POLL_MS) {
          polledAt = performance.now()
          this.poll()
        }
        this.startVisits()
        await this.pause(this.hasRoom ? Math.min(this.earliest - Date.now(), POLL_MS) : POLL_MS)
      }
    } finally {
      signal.removeEventListener('abort', wake)
      this.watcher?.close()
      while (this.visiting.size > 0) await this.pause(POLL_MS)
    }
    if (this.fault) throw this.fault.error
  }

  private get hasRoom(): boolean {
    return this.visiting.size < this.options.concurrency
  }

  private pause(ms: number): Promise<void> {
    return new Promise((resolve) => {
      const timer = setTimeout(resolve, Math.max(ms, 0))
      this.wake = () => {
        this.wake = undefined
        clearTimeout(timer)
        // A visit may need no I/O at all, and thousands in a row must not hold up the event loop.
        setImmediate(resolve)
      }
    })
  }

  /** Reads the index again if it has changed, and rebuilds it if it is new to this worker. */
  private poll(): void {
    if (!this.watcher || !fs.existsSync(this.folder)) {
      createFolder(this.dir, this.folder)
      this.watcher?.close()
      this.watcher = watchFolder(this.folder, (name) => name && this.note(name))
      this.unchecked = runIds(this.dir)
    }
    const { ino, mtimeMs } = fs.statSync(this.folder)
    // A change in the same tick of the file system's clock would not show, so a recent time is not trusted.
    const version = Date.now() - mtimeMs > POLL_MS ? `${ino} ${mtimeMs}` : undefined
    if (version === undefined || version !== this.version)
      for (const name of fs.readdirSync(this.folder)) this.note(name)
    this.version = version
  }

  private note(name: string): void {
    const [, time, id] = ENTRY.exec(name) ?? []
    if (id === undefined || this.runs.get(id)?.names.includes(name)) return
    if (!fs.existsSync(path.join(this.folder, name))) return
    this.plan(id, Number(time), [name])
    this.wake?.()
  }

  private plan(id: string, at: number, names: string[]): void {
    const known = this.runs.get(id) ?? { names: [], at: Infinity }
    this.runs.set(id, { names: [...new Set([...known.names, ...names])], at: Math.min(known.at, at) })
    this.earliest = Math.min(this.earliest, at)
  }

  private startVisits(): void {
    const now = Date.now()
    if (this.hasRoom && this.earliest <= now) {
      const due: [at: number, id: string][] = []
      this.earliest = Infinity
      for (const [id, { at }] of this.runs) {
        if (at > now) this.earliest = Math.min(this.earliest, at)
        else if (!this.visiting.has(id)) due.push([at, id])
      }
      for (const [at, id] of due.sort(([a], [b]) => a - b)) {
        if (this.hasRoom) void this.visitRun(id)
        else this.earliest = Math.min(this.earliest, at)
      }
    }
    for (let id; this.hasRoom && (id = this.unchecked.pop()) !== undefined;) {
      if (!this.visiting.has(id)) void this.visitRun(id)
    }
  }

  private async visitRun(id: string): Promise<void> {
    const seen = this.runs.get(id)?.names ?? []
    this.runs.set(id, { names: seen, at: Infinity })
    this.visiting.add(id)
    try {
      const next = await this.visit(id)
      if (next === 'busy') this.plan(id, Date.now() + POLL_MS, [])
      else if (next !== 'elsewhere') this.replace(id, seen, next)
    } catch (error) {
      this.fault ??= { error }
    }
    this.visiting.delete(id)
    this.earliest = Math.min(this.earliest, this.runs.get(id)?.at ?? Infinity)
    this.wake?.()
  }

  private replace(id: string, seen: string[], next: number | 'never'): void {
    const name = `${next}-0-${id}`
    if (next !== 'never') {
      if (!fs.existsSync(path.join(this.folder, name))) addEntry(this.folder, name)
      this.plan(id, next, [name])
    }
    const stale = seen.filter((each) => each !== name)
    for (const each of stale) fs.rmSync(path.join(this.folder, each), { force: true })
    const run = this.runs.get(id)
    if (run) run.names = run.names.filter((each) => !stale.includes(each))
    if (run?.names.length === 0) this.runs.delete(id)
  }
}
