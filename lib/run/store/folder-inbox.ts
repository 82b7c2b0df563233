/* eslint-disable @typescript-eslint/require-await -- The file system answers at once, but a store need not. */
import fs from 'node:fs'
import path from 'node:path'
import { codeOf, messageOf, Refusal } from '../../errors.js'
import { sha256 } from '../../formats/digest.js'
import { adviceFor, syncFolder, writeDurably } from '../../journal.js'
import { noteChange, watchFolder } from './folder-queue.js'
import type { Inbox, InboxItem, OwnInbox } from './run-store.js'

/** A number that is higher than that of every item before it, and a hash of the item's id. */
const ITEM = /^\d{16}-\w{16}\.json$/
/** For a run that waits for no message, and for file systems that report no changes, such as NFS. */
const POLL_MS = 200

/** A run's inbox as a folder with a file for each item. Each appears whole, by a rename, so senders need no lock. */
export class FolderInbox implements Inbox, OwnInbox {
  private readonly folder: string
  private read = new Map<string, InboxItem>()

  constructor(private readonly runFolder: string) {
    this.folder = path.join(runFolder, 'inbox')
  }

  async add(item: InboxItem): Promise<void> {
    try {
      this.create()
      syncFolder(this.runFolder)
      const names = this.names()
      const number = Math.max(Date.now() * 1000, parseInt(names.at(-1) ?? '0') + 1)
      // The first sender of a repeated item may have died before it made the name durable.
      if (names.some((name) => name.endsWith(endingOf(item.id)))) syncFolder(this.folder)
      else writeDurably(this.fileOf(String(number).padStart(16, '0') + endingOf(item.id)), `${JSON.stringify(item)}\n`)
    } catch (cause) {
      throw new Refusal('write_failed', `cannot write to ${this.folder}: ${messageOf(cause)}. ${adviceFor(cause)}.`, {
        cause,
      })
    }
    noteChange(this.runFolder)
  }

  async count(): Promise<number> {
    return this.names().length
  }

  async list(): Promise<InboxItem[]> {
    // A listing may miss a file that is added while it is made. A second one has all that came before the first's last.
    const newest = this.names().at(-1)
    const names = newest === undefined ? [] : this.names().filter((name) => name <= newest)
    const known = this.read
    this.read = new Map()
    for (const name of names) {
      const item = known.get(name) ?? this.readItem(name)
      if (item) this.read.set(name, item)
    }
    return [...this.read.values()]
  }

  async remove(id: string): Promise<void> {
    for (const name of this.names()) if (name.endsWith(endingOf(id))) fs.rmSync(this.fileOf(name), { force: true })
  }

  watch(onChange: () => void): { hurry(): void; close(): void } {
    const timer = setInterval(() => fs.existsSync(this.folder) && onChange(), POLL_MS).unref()
    let watcher: { close(): void } | undefined
    return {
      hurry: () => {
        if (watcher) return
        this.create()
        watcher = watchFolder(this.folder, onChange)
        onChange()
      },
      close() {
        clearInterval(timer)
        watcher?.close()
      },
    }
  }

  private create(): void {
    fs.mkdirSync(this.folder, { recursive: true, mode: 0o700 })
  }

  private names(): string[] {
    const names = fs.existsSync(this.folder) ? fs.readdirSync(this.folder) : []
    return names.filter((name) => ITEM.test(name)).sort()
  }

  private fileOf(name: string): string {
    return path.join(this.folder, name)
  }

  private readItem(name: string): InboxItem | undefined {
    try {
      return JSON.parse(fs.readFileSync(this.fileOf(name), 'utf8')) as InboxItem
    } catch (cause) {
      if (codeOf(cause) === 'ENOENT') return undefined
      const message = `${this.fileOf(name)} cannot be read: ${messageOf(cause)}. Fix it, or remove it.`
      throw new Refusal('damaged_inbox', message, { cause })
    }
  }
}

function endingOf(id: string): string {
  return `-${sha256(id).slice(0, 16)}.json`
}
