// One customer's conversation with a shop's support. It lasts as long as they keep writing, and holds no process while it
// waits. server.ts puts it behind HTTP.
import { appendFile, mkdir, writeFile } from 'node:fs/promises'
import path from 'node:path'
import { agent, receive, tool, z } from 'stepbook'

const SYSTEM = "You work in a shop's support. Be brief and kind. Refund what is owed, once."

export const input = z.object({
  followUpSeconds: z
    .number()
    .positive()
    .default(3 * 24 * 60 * 60),
})
export const shipment = z.object({ order: z.string(), status: z.string() })

const refund = tool({
  name: 'shop.refund',
  description: 'Refund an order.',
  input: z.object({ order: z.string(), dollars: z.number().positive() }),
  approve: true,
  once: true,
  async run(payment, { workspace, runId }) {
    const folder = path.join(workspace, '.scratch', runId)
    await mkdir(folder, { recursive: true })
    await writeFile(path.join(folder, '..', '.gitignore'), '*\n')
    await appendFile(path.join(folder, 'refunds.ndjson'), `${JSON.stringify(payment)}\n`)
    return 'Refunded.'
  },
})

export default async function supportDesk({ followUpSeconds }: z.infer<typeof input>) {
  // There is one follow-up after each reply, and none after a follow-up.
  for (let timeoutSeconds: number | undefined; ;) {
    const prompt: string | null = await Promise.race([
      receive('message', { schema: z.string(), timeoutSeconds, default: null }),
      receive('shipment', { schema: shipment }).then(
        ({ order, status }) => `Tell them that order ${order} is ${status}.`,
      ),
    ])
    await agent(prompt === null ? 'follow-up' : 'reply', {
      system: SYSTEM,
      prompt: prompt ?? 'The customer has gone quiet. Ask whether all is well.',
      tools: [refund],
      thread: 'chat',
      maxOutputTokens: 1000,
    })
    timeoutSeconds = prompt === null ? undefined : followUpSeconds
  }
}
