






import { step, z } from 'stepbook'

export const input = z.object({ url: z.url() })

export default async function size({ url }: z.infer<typeof input>) {
  const page = await step('fetch', url, async (url, { signal }) => (await fetch(url, { signal })).text(), {
    retries: 3,
  })
  return page.length
}
