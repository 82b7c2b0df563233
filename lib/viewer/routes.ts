import { Hono, type Context } from 'hono'
import { bodyLimit } from 'hono/body-limit'
import { streamSSE } from 'hono/streaming'
import type { ContentfulStatusCode } from 'hono/utils/http-status'
import { codeOf, messageOf, Refusal } from '../errors.js'
import { maskText } from '../formats/secrets.js'
import { answer, fork, interrupt, launch, resume, send } from './actions.js'
import { pageDocument } from './document.js'
import { eventsOf } from './events.js'
import type { Flows } from './flows.js'
import { guard } from './guard.js'
import type { Runs } from './runs.js'
import type { ApiError } from './api-types.js'
import { readLog } from './views/log.js'
import { runView } from './views/run.js'
import { stepView } from './views/step.js'

const BODY_BYTES = 16 << 20

/** Any other refusal is a 409. */
const STATUSES = new Map<string, ContentfulStatusCode>([
  ['bad_request', 400],
  ['bad_token', 401],
  ['bad_host', 403],
  ['bad_origin', 403],
  ['no_such_route', 404],
  ['no_such_run', 404],
  ['no_such_flow', 404],
  ['unknown_step', 404],
  ['too_large', 413],
])

/** The page and its JSON routes, all behind the token. */
export function routes(runs: Runs, flows: Flows, token: string): Hono {
  const { html, policy } = pageDocument()
  const app = new Hono()
  app.use(guard(token, policy))
  app.use(bodyLimit({ maxSize: BODY_BYTES, onError: () => refuse('too_large', 'a request may have up to 16 MiB.') }))
  app.notFound(({ req }) => refuse('no_such_route', `there is no route ${req.method} ${req.path}.`))
  app.onError((error, c) => {
    const fault = toApiError(error)
    const status = STATUSES.get(fault.code) ?? (error instanceof Refusal ? 409 : 500)
    return c.req.path.startsWith('/api/')
      ? c.json({ error: fault }, status)
      : c.text(`Stepbook: ${fault.message}`, status)
  })

  app.get('/', (c) => c.html(html))
  app.get('/api/flows', (c) => c.json({ folder: flows.folder ?? null, flows: flows.names() }))
  app.get('/api/flow', async (c) => c.json<object>(await flows.form(c.req.query('name') ?? '')))
  app.get('/api/runs', async (c) =>
    c.json({ dir: runs.store.location, runs: await runs.list(), ...(await runs.budgets()) }),
  )
  app.get('/api/runs/:id', async (c) => c.json<object>(runView(await runs.read(c.req.param('id')))))
  app.get('/api/runs/:id/step', async (c) => {
    const liveRun = await runs.read(c.req.param('id'))
    return c.json<object>(stepView(liveRun, c.req.query('id') ?? '', c.req.query('whole') !== undefined))
  })
  app.get('/api/runs/:id/log', async (c) => {
    const { folder } = await runs.read(c.req.param('id'))
    return c.json(readLog(folder, c.req.query('id') ?? '', offsetOf(c.req.query('from'))))
  })
  app.get('/api/runs/:id/remote', async (c) => {
    const id = c.req.param('id')
    await runs.read(id)
    const { remoteStatus } = await import('../remote/index.js')
    return c.json<object>(await remoteStatus(id, { dir: runs.dir, signal: c.req.raw.signal }))
  })
  app.get('/api/runs/:id/events', async (c) => {
    const id = c.req.param('id')
    await runs.read(id)
    return streamSSE(c, async (stream) => {
      const emit = (event: string, data: unknown): Promise<void> =>
        stream.writeSSE({ event, data: JSON.stringify(data) })
      try {
        for await (const { event, data } of eventsOf(runs, id, () => !stream.aborted)) await emit(event, data)
      } catch (error) {
        await emit('fault', toApiError(error))
      }
    })
  })

  app.post('/api/runs', async (c) => c.json({ id: await launch(runs, flows, await bodyOf(c)) }, 201))
  app.post('/api/runs/:id/fork', async (c) => c.json({ id: await fork(runs, c.req.param('id'), await bodyOf(c)) }, 201))
  app.post('/api/runs/:id/resume', async (c) => {
    await resume(runs, c.req.param('id'), await bodyOf(c))
    return c.json({ id: c.req.param('id') })
  })
  app.post('/api/runs/:id/answer', async (c) => {
    await answer(runs, c.req.param('id'), await bodyOf(c))
    return c.json({ id: c.req.param('id') })
  })
  app.post('/api/runs/:id/send', async (c) => {
    await send(runs, c.req.param('id'), await bodyOf(c))
    return c.json({ id: c.req.param('id') })
  })
  app.post('/api/runs/:id/interrupt', async (c) => {
    await interrupt(runs, c.req.param('id'))
    return c.json({ id: c.req.param('id') })
  })
  return app
}

async function bodyOf({ req }: Context): Promise<unknown> {
  const text = await req.text()
  try {
    return text === '' ? {} : JSON.parse(text)
  } catch (error) {
    return refuse('bad_request', `the request's body is not JSON: ${messageOf(error)}`)
  }
}

function offsetOf(given: string | undefined): number | undefined {
  if (given === undefined) return undefined
  return /^\d{1,15}$/.test(given)
    ? Number(given)
    : refuse('bad_request', `"from" is "${given}": it must be a number of bytes.`)
}

function toApiError(error: unknown): ApiError {
  return { code: codeOf(error) ?? 'internal', message: maskText(messageOf(error)) }
}

function refuse(code: string, message: string): never {
  throw new Refusal(code, message)
}
