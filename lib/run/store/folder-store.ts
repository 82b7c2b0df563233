/* eslint-disable @typescript-eslint/require-await -- The file system answers at once, but a store need not. */
import fs from 'node:fs'
import path from 'node:path'
import type { BudgetJournal, BudgetRecord } from '../../envelope.js'
import { messageOf } from '../../errors.js'
import { lastRecordOf } from '../../journal.js'
import type { JournalRecord } from '../state/index.js'
import type { ValueStore } from '../values/index.js'
import { budgetsIn, FolderBudget } from './folder-budget.js'
import { FolderInbox } from './folder-inbox.js'
import { FolderQueue } from './folder-queue.js'
import {
  assertFreeId,
  assertRunExists,
  createRunFolder,
  DEFAULT_DIR,
  findRun,
  journalOf,
  linkLatest,
  runExists,
  runFolder,
  runIds,
} from './layout.js'
import { holderOf } from './lock.js'
import { LockedFolder } from './locked-folder.js'
import { readLazily, readOutline } from './read.js'
import type { Inbox, LockedRun, RunStore, Status } from './run-store.js'
import { newestFirst, statusOf } from './status.js'
import { discard } from './trash.js'
import { valuesIn } from './value-files.js'

/** The types of record that cannot come after a process's `end`. */
const AT_WORK = ['run', 'resume', 'start', 'attempt', 'charge', 'step', 'clock', 'race']

/** Keeps each run in a folder of its own, under `runs` in a folder such as `.stepbook`. */
export class FolderStore implements RunStore {
  readonly dir: string

  constructor(dir = DEFAULT_DIR) {
    this.dir = path.resolve(dir)
  }

  get location(): string {
    return this.dir
  }

  async ids(): Promise<string[]> {
    return runIds(this.dir)
  }

  async list(): Promise<string[]> {
    return newestFirst(this.dir)
  }

  /** A run that cannot be read is listed too, so that its reader can say why. */
  async versions(): Promise<Map<string, { version: string; isHeld: boolean }>> {
    const versionOf = (folder: string): { version: string; isHeld: boolean } => {
      try {
        const { size, mtimeMs } = fs.statSync(journalOf(folder))
        const isHeld = holderOf(folder) !== undefined
        return { version: `${size} ${mtimeMs} ${isHeld}`, isHeld }
      } catch (error) {
        return { version: messageOf(error), isHeld: false }
      }
    }
    return new Map(runIds(this.dir).map((id) => [id, versionOf(this.folderOf(id))]))
  }

  async find(idOrPrefix: string, { exact = false } = {}): Promise<string> {
    if (exact) assertRunExists(this.dir, idOrPrefix)
    return findRun(this.dir, idOrPrefix)
  }

  async assertFree(id: string): Promise<void> {
    assertFreeId(this.dir, id)
  }

  async read(id: string, after = 0): Promise<JournalRecord[]> {
    return (await readLazily(this.folderOf(id))).slice(after)
  }

  async valuesOf(id: string): Promise<ValueStore> {
    return valuesIn(this.folderOf(id))
  }

  async outlineOf(id: string): Promise<{ records: JournalRecord[]; status: Status }> {
    const folder = this.folderOf(id)
    // The lock is looked at first, so that a run which ends in between is not taken for one that has crashed.
    const wasHeld = fs.existsSync(folder) && holderOf(folder) !== undefined
    const records = readOutline(folder)
    const status = statusOf(records, folder)
    return { records, status: status === 'crashed' && wasHeld ? 'running' : status }
  }

  async statusOf(id: string): Promise<Status> {
    const folder = this.folderOf(id)
    // Senders and workers ask often, so a run that is plainly at work is not read.
    const isAtWork = holderOf(folder) && AT_WORK.includes(lastRecordOf(journalOf(folder))?.type ?? '')
    return isAtWork ? 'running' : (await this.outlineOf(id)).status
  }

  async ownerOf(id: string): Promise<string | undefined> {
    return fs.existsSync(this.folderOf(id)) ? holderOf(this.folderOf(id))?.token : undefined
  }

  inboxOf(id: string): Inbox {
    return new FolderInbox(this.folderOf(id))
  }

  async create(id: string): Promise<LockedRun> {
    return LockedFolder.open(createRunFolder(this.dir, id), () => {
      throw runExists(this.dir, id)
    })
  }

  open(id: string, take: (record: JournalRecord) => void): Promise<LockedRun> {
    return LockedFolder.open(this.folderOf(id), take)
  }

  markLatest(id: string): void {
    linkLatest(this.dir, id)
  }

  remove(id: string): Promise<void> {
    return discard(this.dir, this.folderOf(id))
  }

  budget(name: string, period: string): BudgetJournal {
    return new FolderBudget(this.dir, name, period)
  }

  async budgetsIn(periods: readonly string[]): Promise<BudgetRecord[]> {
    return budgetsIn(this.dir, periods)
  }

  work(...[visit, options]: Parameters<RunStore['work']>): Promise<void> {
    return new FolderQueue(this.dir, visit, options).run()
  }

  private folderOf(id: string): string {
    return runFolder(this.dir, id)
  }
}
