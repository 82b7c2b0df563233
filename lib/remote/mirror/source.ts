import fs from 'node:fs'
import path from 'node:path'
import { codeOf, StepbookError } from '../../errors.js'
import { sha256 } from '../../formats/digest.js'
import { statsOf } from '../../paths.js'
import { changedMeanwhile, type FileEntry } from '../payload/index.js'
import { digestIn, type Chunk } from './manifest.js'

const END_BYTES = 4096

/** One version of a file that a running flow may append to, rewrite or remove while it is being read. */
export class Source {
  readonly #file: FileEntry
  readonly #path: string
  readonly #stats: fs.Stats
  /** A digest of the last bytes. It distinguishes a file that has grown from a longer one that replaced it. */
  readonly #end: string

  constructor(root: string, file: FileEntry) {
    this.#file = file
    this.#path = path.join(root, file.name)
    const stats = statsOf(this.#path)
    if (stats && !stats.isFile()) throw new StepbookError('not_a_file', `${file.name} is not a plain file.`)
    const isAsListed = stats?.size === file.size && Math.round(stats.mtimeMs) === file.changed
    if (!stats || !(isAsListed || stats.size > file.size)) throw changedMeanwhile(file.name)
    this.#stats = stats
    this.#end = this.#digestOfEnd()
  }

  async read(start: number, size: number): Promise<Buffer> {
    const handle = await fs.promises.open(this.#path).catch((error: unknown) => this.#rethrow(error))
    try {
      const bytes = Buffer.allocUnsafe(size)
      for (let filled = 0; filled < size;) {
        const { bytesRead } = await handle.read(bytes, filled, size - filled, start + filled)
        if (bytesRead === 0) throw changedMeanwhile(this.#file.name)
        filled += bytesRead
      }
      return bytes
    } finally {
      await handle.close()
    }
  }

  /** Throws unless these chunks, as they were read, are all of this version. */
  async confirm(chunks: readonly Chunk[]): Promise<void> {
    const { name, size } = this.#file
    const now = statsOf(this.#path)
    if (now?.ino !== this.#stats.ino || this.#digestOfEnd() !== this.#end) throw changedMeanwhile(name)
    if (now.size === this.#stats.size && now.mtimeMs === this.#stats.mtimeMs) return
    if (now.size <= size) throw changedMeanwhile(name)
    // Only a second reading shows that it did nothing but grow.
    let start = 0
    for (const chunk of chunks) {
      if (sha256(await this.read(start, chunk.size)) !== digestIn(chunk.name)) throw changedMeanwhile(name)
      start += chunk.size
    }
  }

  #digestOfEnd(): string {
    const bytes = Buffer.alloc(Math.min(this.#file.size, END_BYTES))
    let descriptor: number | undefined
    try {
      descriptor = fs.openSync(this.#path, 'r')
      fs.readSync(descriptor, bytes, 0, bytes.length, this.#file.size - bytes.length)
      return sha256(bytes)
    } catch (error) {
      return this.#rethrow(error)
    } finally {
      if (descriptor !== undefined) fs.closeSync(descriptor)
    }
  }

  #rethrow(error: unknown): never {
    throw codeOf(error) === 'ENOENT' ? changedMeanwhile(this.#file.name) : error
  }
}
