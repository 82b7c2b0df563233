import type { Listed } from '../parcel/files.js'
import { BLOCK_BYTES } from './manifest.js'

/** How many requests are under way together, and so how many blocks are in memory. */
export const AT_ONCE = 6

/** Maps a few items at a time. After a failure it starts no more, and throws once those under way have ended. */
export async function mapAtOnce<Item, Result>(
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
  await Promise.all(Array.from({ length: AT_ONCE }, () => worker().catch((error: unknown) => failures.push(error))))
  if (failures.length > 0) throw failures[0]
  return results
}

/** Small files go a few at a time. Large ones follow singly, since each moves a few blocks at a time. */
export async function eachFile<File extends Listed>(
  files: readonly File[],
  work: (file: File) => Promise<void>,
): Promise<void> {
  const small = files.filter(({ size }) => size <= BLOCK_BYTES)
  await mapAtOnce(small, work)
  for (const file of files) if (file.size > BLOCK_BYTES) await work(file)
}
