// A support service: one run for each customer, and a worker in the same process. It keeps no state of its own, so it can be
// killed at any moment. It has no log-in, and so listens only on loopback. README.md shows how to talk to it.
import { EventEmitter, once } from 'node:events'
import { readFileSync } from 'node:fs'
import http from 'node:http'
import type { AddressInfo } from 'node:net'
import path from 'node:path'
import { json } from 'node:stream/consumers'
import {
  answerQuestion,
  enqueueFlow,
  listRuns,
  readJournal,
  resumeFlow,
  sendMessage,
  startWorker,
  StepbookError,
  z,
  type Envelope,
} from 'stepbook'
import { shipment } from './flow.js'

const { PORT = '8080', MODEL, BASE_URL, FOLLOW_UP_SECONDS, DAILY_USD = '0.5', STORE } = process.env
// With a database, any number of replicas can serve the same customers.
const where = { store: STORE }
const flow = path.join(import.meta.dirname, 'flow.ts')
const model = { name: MODEL ?? `scripted:${path.join(import.meta.dirname, 'script.json')}`, baseUrl: BASE_URL }
const envelope = JSON.parse(readFileSync(path.join(import.meta.dirname, 'envelope.json'), 'utf8')) as Envelope

/** By run: the pieces of a reply as they stream, and `undefined` for a new record. */
const news = new EventEmitter<Record<string, [text?: string]>>().setMaxListeners(0)
const listeners = (run: string) => ({
  onDelta: ({ type, text }: { type: string; text: string }) => type === 'text' && news.emit(run, text),
  onRecord: () => news.emit(run),
})

const customer = z.string().regex(/^[\w-]{1,60}$/)
/** `id` is the sender's own, so that a request which is sent again is not received again. */
const messageRequest = z.object({ id: z.string(), customer, text: z.string() })
const shipmentRequest = shipment.extend({ id: z.string(), customer })
const approvalRequest = z.object({ run: z.string(), step: z.string(), approved: z.boolean() })

const routes: Record<string, (body: unknown) => Promise<unknown>> = {
  async 'POST /messages'(body) {
    const { id, customer, text } = messageRequest.parse(body)
    await send(customer, 'message', text, id)
  },
  async 'POST /webhooks/shipment'(body) {
    const { id, customer, ...event } = shipmentRequest.parse(body)
    await send(customer, 'shipment', event, id)
  },
  async 'GET /approvals'() {
    const runs = await listRuns({ ...where, flow, status: 'waiting' })
    return runs.flatMap(({ id: run, waiting = [] }) =>
      waiting.flatMap(({ id: step, tool, input }) => (tool ? { run, step, tool, input } : [])),
    )
  },
  async 'POST /approvals'(body) {
    const { run, step, approved } = approvalRequest.parse(body)
    await answerQuestion(run, step, approved, where)
  },
}

/** Starts the customer's run if they have none, and leaves it a message. */
async function send(customer: string, name: string, value: unknown, key: string): Promise<void> {
  const id = `customer-${customer}`
  await enqueueFlow(flow, {
    ...where,
    id,
    model,
    input: { followUpSeconds: FOLLOW_UP_SECONDS === undefined ? undefined : Number(FOLLOW_UP_SECONDS) },
    envelope: { ...envelope, shared_budget: { name: id, max_usd: Number(DAILY_USD), per: 'day' } },
    tags: { customer },
    onChanged: 'keep',
  }).catch(ignore('run_exists'))
  await sendMessage(id, name, value, { ...where, key: `${name} ${key}` })

  // No worker resumes a run that its budget has stopped. On another day it has room again.
  const last = (await readJournal(id, where)).at(-1)
  if (last?.type !== 'end' || last.breach?.cap !== 'shared_budget') return
  resumeFlow(flow, { ...where, ...listeners(id), id, park: true })
    .catch(ignore('locked'))
    .catch(console.error)
}

function ignore(code: string) {
  return (error: unknown): void => {
    if (!(error instanceof StepbookError && error.code === code)) throw error
  }
}

/** Streams a customer's chat as server-sent events: what the journal holds, and each reply as it is written. */
async function streamChat(run: string, response: http.ServerResponse): Promise<void> {
  const emit = (event: string, data: unknown) => response.write(`event: ${event}\ndata: ${JSON.stringify(data)}\n\n`)
  const onNews = (text?: string) => text && emit('delta', text)
  response.writeHead(200, { 'content-type': 'text/event-stream' }).flushHeaders()
  news.on(run, onNews)
  try {
    for (let seen = 0; !response.destroyed;) {
      // The run may be on another replica, whose news this one does not get.
      const changed = once(news, run, { signal: AbortSignal.timeout(500) }).catch(() => undefined)
      const records = (await readJournal(run, where).catch(ignore('no_such_run'))) ?? []
      for (const record of records.slice(seen)) {
        if (record.type === 'end' && record.status === 'aborted') emit('paused', record.reason)
        if (record.type !== 'step' || typeof record.output !== 'string') continue
        if (record.name === 'message') emit('customer', record.output)
        if (record.kind === 'agent') emit('support', record.output)
      }
      seen = records.length
      await changed
    }
  } finally {
    news.off(run, onNews)
  }
}

async function respond(request: http.IncomingMessage, response: http.ServerResponse): Promise<void> {
  const { method, url = '' } = request
  const chat = /^GET \/chats\/([\w-]+)$/.exec(`${method} ${url}`)?.[1]
  if (chat) return streamChat(`customer-${chat}`, response)
  const route = routes[`${method} ${url}`]
  const result = await route?.(method === 'POST' ? await json(request) : undefined)
  response.writeHead(route ? 200 : 404, { 'content-type': 'application/json' }).end(JSON.stringify(result ?? {}))
}

const server = http.createServer((request, response) => {
  respond(request, response).catch((error: Error) => {
    const isCallers = error instanceof z.ZodError || error instanceof SyntaxError || error.name === 'Refusal'
    if (response.headersSent) response.destroy()
    else response.writeHead(isCallers ? 400 : 500).end(JSON.stringify({ error: error.message }))
  })
})
await once(server.listen(Number(PORT), '127.0.0.1'), 'listening')
console.log(`http://127.0.0.1:${(server.address() as AddressInfo).port}`)

const stop = new AbortController()
for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => stop.abort())
await startWorker({
  ...where,
  flows: [flow],
  signal: stop.signal,
  onDelta: (delta, run) => listeners(run).onDelta(delta),
  onRecord: (_record, run) => listeners(run).onRecord(),
})
server.close().closeAllConnections()
