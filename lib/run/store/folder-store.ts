/* eslint-disable @typescript-eslint/require-await -- The file system answers at once, but a store need not. */
import fs from 'node:fs'
import path from 'node:path'
import type { JournalRecord } from '../state/index.js'
import {
  assertFreeId,
  assertRunExists,
  createRunFolder,
  DEFAULT_DIR,
  findRun,
  linkLatest,
  runExists,
  runFolder,
} from './layout.js'
import { LockedFolder } from './locked-folder.js'
import { readLazily } from './read.js'
import type { LockedRun, RunStore, Status } from './run-store.js'
import { newestFirst, statusOf } from './status.js'

/** The store that a run's options name. */
export function storeFor({ dir }: { dir?: string }): RunStore {
  return new FolderStore(dir)
}

/** Keeps each run in a folder of its own, under `runs` in a folder such as `.stepbook`. */
export class FolderStore implements RunStore {
  readonly location: string

  constructor(dir = DEFAULT_DIR) {
    this.location = path.resolve(dir)
  }

  async list(): Promise<string[]> {
    return newestFirst(this.location)
  }

  async find(idOrPrefix: string, { exact = false } = {}): Promise<string> {
    if (exact) assertRunExists(this.location, idOrPrefix)
    return findRun(this.location, idOrPrefix)
  }

  async assertFree(id: string): Promise<void> {
    assertFreeId(this.location, id)
  }

  read(id: string): Promise<JournalRecord[]> {
    return readLazily(this.folderOf(id))
  }

  async statusOf(id: string): Promise<Status> {
    return statusOf(await this.read(id), this.folderOf(id))
  }

  async create(id: string): Promise<LockedRun> {
    return LockedFolder.open(createRunFolder(this.location, id), () => {
      throw runExists(this.location, id)
    })
  }

  open(id: string, take: (record: JournalRecord) => void): Promise<LockedRun> {
    return LockedFolder.open(this.folderOf(id), take)
  }

  markLatest(id: string): void {
    linkLatest(this.location, id)
  }

  remove(id: string): Promise<void> {
    return fs.promises.rm(this.folderOf(id), { recursive: true })
  }

  private folderOf(id: string): string {
    return runFolder(this.location, id)
  }
}
