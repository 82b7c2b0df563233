// An agent handles support tickets. A person approves each large refund, and reviews each reply.
import { appendFile, mkdir, writeFile } from 'node:fs/promises'
import path from 'node:path'
import { agent, ask, mapSteps, retryUntil, tool, z } from 'stepbook'

const TICKETS = [
  { order: 'A17', text: 'My $12 mug came chipped.' },
  { order: 'B42', text: 'My $340 desk never came.' },
]

const refund = tool({
  name: 'shop.refund',
  description: 'Refund an order.',
  input: z.object({ order: z.string(), dollars: z.number().positive() }),
  approve: ({ dollars }) => dollars > 50,
  once: true,
  async run(payment, { workspace, runId }) {
    const folder = path.join(workspace, '.scratch', runId)
    await mkdir(folder, { recursive: true })
    await writeFile(path.join(folder, '..', '.gitignore'), '*\n')
    await appendFile(path.join(folder, 'refunds.ndjson'), `${JSON.stringify(payment)}\n`)
    return 'Refunded.'
  },
})

export default function approval() {
  return mapSteps('tickets', TICKETS, handle, { key: ({ order }) => order })
}

function handle({ order, text }: (typeof TICKETS)[number]) {
  return retryUntil('reply', {
    attempts: 3,
    action: (changes) =>
      agent('support', {
        system: "You work in a shop's support. Refund what is owed, once, then write a short reply to the customer.",
        prompt: changes ? `Reword your reply: ${changes}` : `Order ${order}: ${text}`,
        tools: [refund],
        thread: order,
      }),
    check: async (draft) => {
      const review = await ask('review', `Reply "ok" to this draft, or say what to change: ${draft}`, {
        schema: z
          .string()
          .trim()
          .refine((text) => text !== '', 'Write "ok", or what to change.'),
      })
      return { pass: review === 'ok', feedback: review }
    },
  })
}
