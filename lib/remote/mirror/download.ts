import fs from 'node:fs'
import { sha256 } from '../../formats/digest.js'
import { keepOnly, listFolder, missingFrom, sizeOf, writeFileEntry } from '../payload/index.js'
import type { Bucket } from './bucket.js'
import { CONCURRENCY, eachFile, mapConcurrently } from './concurrency.js'
import { BLOCK_BYTES, damaged, digestIn, type Chunk, type MirroredFile } from './manifest.js'

/** Called with the bytes that have arrived, and the bytes that were missing at the start. */
export type OnProgress = (done: number, total: number) => void

/** Makes a folder hold these files and no others. Each is written whole or not at all. */
export async function downloadFiles(
  bucket: Bucket,
  files: readonly MirroredFile[],
  into: string,
  onProgress?: OnProgress,
): Promise<void> {
  fs.mkdirSync(into, { recursive: true })
  const missing = new Set(missingFrom(files, listFolder(into)))
  const wanted = files.filter((file) => missing.has(file))
  const total = sizeOf(wanted)
  let done = 0

  async function bytesIn({ name, size }: Chunk, file: string): Promise<Buffer> {
    const stored = await bucket.get(`chunks/${name}`)
    if (!stored) throw damaged(bucket.url, `a part of ${file} is missing`)
    if (stored.body.length !== size || sha256(stored.body) !== digestIn(name)) {
      throw damaged(bucket.url, `a part of ${file} does not match its digest`)
    }
    done += size
    onProgress?.(done, total)
    return stored.body
  }
  async function* contentOf({ name, size, chunks }: MirroredFile): AsyncGenerator<Buffer> {
    const step = size > BLOCK_BYTES ? CONCURRENCY : 1
    for (let first = 0; first < chunks.length; first += step) {
      yield* await mapConcurrently(chunks.slice(first, first + step), (chunk) => bytesIn(chunk, name))
    }
  }

  onProgress?.(done, total)
  await eachFile(wanted, (file) => writeFileEntry(into, file, contentOf(file)))
  keepOnly(into, files)
}
