// The flow of test/long/postgres.test.js. Run as a program, this is one of its workers.
import fs from 'node:fs'
import { agent, receive, startWorker, step, tool, z } from 'stepbook'

/** Stands for another service, which all workers reach. It does not drop a repeated request. */
const note = (line) => fs.appendFileSync(process.env.EFFECTS, `${line}\n`)

const ship = tool({
  name: 'shop.ship',
  description: 'Ships the order.',
  input: z.object({}),
  run: (_input, { key }) => (note(`shipped ${key}`), 'Shipped.'),
  once: {
    recover: (_input, { key }) => (fs.readFileSync(process.env.EFFECTS, 'utf8').includes(key) ? 'Shipped.' : undefined),
  },
})

export async function order() {
  const first = await receive('message')
  const reply = await agent('handle', { prompt: first, tools: [ship], maxOutputTokens: 50 })
  await step('check', (_input, { runId }) => note(`checked ${runId}`))
  return [first, reply, await receive('message')]
}

if (process.argv[1] === import.meta.filename) {
  const stop = new AbortController()
  process.on('SIGTERM', () => stop.abort())
  const onError = ({ code }, id) => console.error(code, id)
  const concurrency = Number(process.argv[2])
  await startWorker({ store: process.env.STORE, flows: [order], concurrency, signal: stop.signal, onError })
}
