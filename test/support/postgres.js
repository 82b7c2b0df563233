import { once } from 'node:events'
import fs from 'node:fs'
import net from 'node:net'
import os from 'node:os'
import path from 'node:path'
import { Postgres } from './postgres-server.js'
import { needs } from './programs.js'

/** Options for a test that needs a PostgreSQL server. Debian keeps its programs off the PATH. */
export function needsPostgres() {
  return needs(path.join(Postgres.find() ?? '', 'initdb'))
}

/** A server for the rest of this test. */
export async function postgres(t) {
  const home = fs.mkdtempSync(path.join(os.tmpdir(), 'stepbook-postgres-'))
  const server = await Postgres.start(Postgres.find(), home)
  t.teardown(() => {
    server.stop()
    fs.rmSync(home, { recursive: true })
  })
  return server
}

/**
 * A link to the database that a test can break. While it is `cut`, nothing passes and nothing says so. After
 * `loseReplyTo(text)`, the next statement with that text reaches the server, and its connection drops before the reply.
 */
export async function link(t, url) {
  const target = new URL(url)
  const sockets = new Set()
  const state = { isCut: false, lose: undefined, lost: 0 }
  const server = net.createServer((client) => {
    const upstream = net.connect(Number(target.port), target.hostname)
    let isLosing = false
    for (const [socket, other] of [
      [client, upstream],
      [upstream, client],
    ]) {
      sockets.add(socket.setNoDelay())
      socket.on('error', () => undefined).on('close', () => (sockets.delete(socket), other.destroy()))
    }
    client.on('data', (data) => {
      if (state.isCut) return
      if (state.lose && data.includes(state.lose)) [isLosing, state.lose] = [true, undefined]
      upstream.write(data)
    })
    upstream.on('data', (data) => {
      if (isLosing) return void (state.lost++, client.destroy())
      if (!state.isCut) client.write(data)
    })
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  const dropAll = () => sockets.forEach((socket) => socket.destroy())
  t.teardown(() => (server.close(), dropAll()))
  return {
    url: Object.assign(new URL(url), { port: server.address().port }).href,
    state,
    cut: () => (state.isCut = true),
    mend: () => ((state.isCut = false), dropAll()),
    loseReplyTo: (text) => (state.lose = text),
  }
}
