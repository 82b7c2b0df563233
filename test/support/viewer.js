import fs from 'node:fs'
import http from 'node:http'
import path from 'node:path'
import { text } from 'node:stream/consumers'
import { createParser } from 'eventsource-parser'
import { holderOf } from '#lib/run/store/lock.js'
import { project } from './project.js'
import { until } from './run.js'

/** A client of the viewer at this address. Unlike `fetch`, it sends paths and headers just as they are given. */
export function clientOf(url) {
  const { port, searchParams } = new URL(url)
  const token = searchParams.get('token')
  const open = (method, route, body, headers = { authorization: `Bearer ${token}` }) =>
    new Promise((resolve, reject) => {
      const request = http.request({ host: '127.0.0.1', port, method, path: route, headers, agent: false }, resolve)
      request.on('error', reject).end(typeof body === 'object' ? JSON.stringify(body) : body)
    })
  const send = async (...request) => {
    const response = await open(...request)
    const { statusCode: status, headers } = response
    const body = await text(response)
    return { status, headers, body: headers['content-type']?.includes('json') ? JSON.parse(body) : body }
  }
  const read = async (route) => (await send('GET', route)).body
  return {
    url,
    port,
    token,
    send,
    read,
    get: (route, headers) => send('GET', route, undefined, headers),
    post: (route, body = {}) => send('POST', route, body),
    step: (run, id, more = '') => read(`/api/runs/${run}/step?id=${encodeURIComponent(id)}${more}`),

    /** The run, once it has this status and passes the test. */
    reaches: (run, status, test = () => true) =>
      until(async () => {
        await new Promise((resolve) => setTimeout(resolve, 40))
        const view = await read(`/api/runs/${run}`)
        return view.status === status && test(view) && view
      }),

    /** A list that fills with a run's events. */
    async watch(t, run) {
      const events = []
      const parser = createParser({ onEvent: ({ event, data }) => events.push({ event, data: JSON.parse(data) }) })
      const response = await open('GET', `/api/runs/${run}/events`)
      response.setEncoding('utf8').on('data', parser.feed)
      response.on('error', () => undefined).on('close', () => events.push({ event: 'closed' }))
      t.teardown(() => response.destroy())
      return events
    },
  }
}

/** A user's folder with the real `serve` running in it. The runs that it starts are ended with the test. */
export async function servedProject(t, files, args = []) {
  const p = project(t, files)
  const runs = path.join(p.cwd, '.stepbook/runs')
  const pidOf = (run) => holderOf(path.join(runs, run))?.pid
  const server = p.start(['serve', '--port', '0', ...args], {
    env: { HOME: p.cwd, XDG_CONFIG_HOME: path.join(p.cwd, '.config') },
  })
  t.teardown(() => {
    for (const pid of (fs.existsSync(runs) ? fs.readdirSync(runs) : []).map(pidOf))
      if (pid) process.kill(pid, 'SIGKILL')
  })
  await until(() => server.output.stdout.endsWith('\n') || server.child.exitCode !== null)
  return { ...p, runs, server, pidOf, viewer: clientOf(server.output.stdout.trim()) }
}
