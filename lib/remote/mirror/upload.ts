import { randomBytes } from 'node:crypto'
import { sha256 } from '../../formats/digest.js'
import { missingFrom, type FileEntry } from '../payload/index.js'
import type { Bucket } from './bucket.js'
import { eachFile, mapConcurrently } from './concurrency.js'
import { BLOCK_BYTES, CHUNK_NAME, digestIn, type Chunk, type Manifest, type MirroredFile } from './manifest.js'
import { Source } from './source.js'

/**
 * Uploads the chunks for the successor of one manifest. It is kept after a failure, so that a retry sends only the
 * rest.
 */
export class Upload {
  readonly #bucket: Bucket
  readonly #before: readonly MirroredFile[]
  /** Chunk names by digest: the manifest's and those sent since. Any other chunk in the store may be about to go. */
  readonly #usable: Map<string, string>

  constructor(
    bucket: Bucket,
    readonly base: Manifest | undefined,
  ) {
    this.#bucket = bucket
    this.#before = base?.files ?? []
    this.#usable = new Map(this.#before.flatMap(({ chunks }) => chunks.map(({ name }) => [digestIn(name), name])))
  }

  /** Returns the files with their chunks, and the names of the stored chunks that none of them uses. */
  async send(root: string, listed: readonly FileEntry[]): Promise<{ files: MirroredFile[]; unused: string[] }> {
    // The changed files are opened first, as soon as possible after they were listed.
    const sources = new Map(missingFrom(listed, this.#before).map((file) => [file.name, new Source(root, file)]))
    const stored = new Set((await this.#bucket.list('chunks')).filter((name) => CHUNK_NAME.test(name)))
    for (const [digest, name] of this.#usable) if (!stored.has(name)) this.#usable.delete(digest)

    const earlier = new Map(this.#before.map(({ name, chunks }) => [name, chunks]))
    const files = listed.map((file) => ({ ...file, chunks: earlier.get(file.name) ?? [] }))
    const wanted = files.filter(({ name, chunks }) => sources.has(name) || chunks.some((it) => !stored.has(it.name)))
    await eachFile(wanted, async (file) => {
      const source = sources.get(file.name) ?? new Source(root, file)
      const blocks = await mapConcurrently(blocksOf(file), async ({ start, size, chunks }) =>
        this.#sendBlock(await source.read(start, size), chunks),
      )
      file.chunks = blocks.flat()
      await source.confirm(file.chunks)
    })

    for (const { chunks } of files) for (const { name } of chunks) stored.delete(name)
    return { files, unused: [...stored] }
  }

  /**
   * Keeps the chunks that a block still begins with, and sends the rest as one. A chunk smaller than what follows it is
   * sent again with that, so a file that grows by a line at a time has a few chunks and not thousands.
   */
  async #sendBlock(block: Buffer, earlier: readonly Chunk[]): Promise<Chunk[]> {
    const chunks: Chunk[] = []
    let rest = block
    for (const { name: earlierName, size } of earlier) {
      const digest = digestIn(earlierName)
      const name = this.#usable.get(digest)
      if (!name || size > rest.length || size * 2 < rest.length || sha256(rest.subarray(0, size)) !== digest) break
      chunks.push({ name, size })
      rest = rest.subarray(size)
    }
    return rest.length > 0 ? [...chunks, await this.#sendChunk(rest)] : chunks
  }

  async #sendChunk(bytes: Buffer): Promise<Chunk> {
    const digest = sha256(bytes)
    let name = this.#usable.get(digest)
    if (!name) {
      name = `${digest}-${randomBytes(8).toString('hex')}`
      await this.#bucket.put(`chunks/${name}`, bytes, digest)
      this.#usable.set(digest, name)
    }
    return { name, size: bytes.length }
  }
}

interface Block {
  start: number
  size: number
  chunks: Chunk[]
}

/** The blocks of a file, each with the chunks that an earlier version had there. */
function blocksOf({ size, chunks }: MirroredFile): Block[] {
  const blocks: Block[] = []
  for (let start = 0; start < size; start += BLOCK_BYTES) {
    blocks.push({ start, size: Math.min(BLOCK_BYTES, size - start), chunks: [] })
  }
  let offset = 0
  for (const chunk of chunks) {
    blocks[Math.floor(offset / BLOCK_BYTES)]?.chunks.push(chunk)
    offset += chunk.size
  }
  return blocks
}
