import { randomUUID } from 'node:crypto'
import { Refusal } from '../../errors.js'
import type { Bucket } from './bucket.js'

/** Refuses a store that cannot enforce a lease. Some accept a conditional write whatever its condition. */
export async function probeConditionalWrites(bucket: Bucket): Promise<void> {
  const key = `probe-${randomUUID()}`
  const swapsTo = async (etag: string | undefined, text: string): Promise<boolean> =>
    (await bucket.swap(key, etag, Buffer.from(text))) || (await bucket.get(key))?.body.toString() === text
  const unsafe = (problem: string): Refusal =>
    new Refusal(
      'mirror_unsafe',
      `The store of the mirror ${bucket.url} ${problem}, so it cannot keep two machines from owning one run. Use a ` +
        'store that enforces conditional writes, such as S3, R2 or SeaweedFS.',
    )

  const created = await swapsTo(undefined, 'first')
  try {
    const etag = (await bucket.get(key))?.etag
    if (!created || !etag) throw unsafe('does not return a new object with an ETag')
    if (await swapsTo(undefined, 'second')) throw unsafe('ignores If-None-Match')
    if (!(await swapsTo(etag, 'third'))) throw unsafe('rejects an If-Match that matches')
    if (await swapsTo(etag, 'fourth')) throw unsafe('ignores If-Match')
  } finally {
    // A few bytes left behind are no reason to fail, nor to hide the verdict.
    await bucket.delete(key).catch(() => undefined)
  }
}
