import { randomBytes } from 'node:crypto'
import { once } from 'node:events'
import fs from 'node:fs'
import http from 'node:http'
import { getRequestListener } from '@hono/node-server'
import { codeOf, messageOf, Refusal } from '../errors.js'
import { storeFor } from '../run/index.js'
import { Flows } from './flows.js'
import { routes } from './routes.js'
import { Runs } from './runs.js'

const HOST = '127.0.0.1'
const DEFAULT_PORT = 4780

interface ViewerOptions {
  /** The folder that holds `runs`. It need not exist yet. */
  dir: string
  /** The URL of a database that has the runs instead. */
  store?: string
  /** The folder whose flows may be launched. */
  flows?: string
  /** 0 for any. Default: 4780 if it is free, and else any. */
  port?: number
  /** Whether a worker runs beside it. The runs that the page starts are then parked when they have only to wait. */
  hasWorker?: boolean
}

interface Viewer {
  /** The page's address, with the token. */
  url: string
  /** Where the runs are, for a message. */
  location: string
  close: () => Promise<void>
}

/** Starts the viewer on loopback, with a new token. */
export async function serve({ dir, store, flows, port, hasWorker }: ViewerOptions): Promise<Viewer> {
  if (fs.statSync(dir, { throwIfNoEntry: false })?.isDirectory() === false) {
    throw new Refusal('usage', `--dir: ${dir} is not a folder. Name the one that holds "runs".`)
  }
  const token = randomBytes(24).toString('hex')
  const runs = new Runs(await storeFor({ dir, store }), hasWorker)
  const app = routes(runs, new Flows(flows), token)
  const listener = getRequestListener(app.fetch, { overrideGlobalObjects: false })
  const server = http.createServer((request, response) => void listener(request, response))
  const listen = (on: number): Promise<unknown> => once(server.listen(on, HOST), 'listening')

  await listen(port ?? DEFAULT_PORT).catch((error: unknown) => {
    if (port === undefined) return listen(0)
    const why = codeOf(error) === 'EADDRINUSE' ? 'it is in use' : messageOf(error)
    throw new Refusal('bad_port', `cannot listen on port ${port}: ${why}. Choose another, or --port 0 for any.`)
  })
  const address = server.address()
  return {
    url: `http://${HOST}:${typeof address === 'object' ? address?.port : port}/?token=${token}`,
    location: runs.store.location,
    async close() {
      const closed = once(server.close(), 'close')
      server.closeAllConnections()
      await closed
    },
  }
}
