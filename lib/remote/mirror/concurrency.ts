import type { FileEntry } from '../payload/index.js'
import { BLOCK_BYTES } from './manifest.js'

/** How many requests are under way together, and so how many blocks are in memory. */
export const CONCURRENCY = 6

/** Maps a few items at a time. After a failure it starts no more, and throws once those under way have ended. */
export async function mapConcurrently<Item, Result>(
  items: readonly Item[],
  work: (item: Item) => Promise<Result>,
): Promise<Result[]> {
  const results: Result[] = []
  const failures: unknown[] = []
  const queue = items.entries()
  const worker = async (): Promise<void> => {
    for (const [index, item] of queue) {
      if (failures.length > 0) return
      results[index] = await work(item)
    }
  }
  await Promise.all(Array.from({ length: CONCURRENCY }, () => worker().catch((error: unknown) => failures.push(error))))
  if (failures.length > 0) throw failures[0]
  return results
}

/**
 * Small files are processed concurrently. Large ones follow one by one, since each moves several blocks concurrently.
 */
export async function eachFile<File extends FileEntry>(
  files: readonly File[],
  work: (file: File) => Promise<void>,
): Promise<void> {
  const small = files.filter(({ size }) => size <= BLOCK_BYTES)
  await mapConcurrently(small, work)
  for (const file of files) if (file.size > BLOCK_BYTES) await work(file)
}
