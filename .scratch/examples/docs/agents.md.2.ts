





import { agent, tool, z } from 'stepbook'

const lookUp = tool({
  name: 'shop.order',
  description: 'Look up an order.',
  input: z.object({ id: z.string() }),
  run: ({ id }, { signal }) => shop.order(id, signal),
})

const { late } = await agent('triage', { prompt: ticket, tools: [lookUp], output: z.object({ late: z.boolean() }) })
