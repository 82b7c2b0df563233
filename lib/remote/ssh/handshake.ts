import net from 'node:net'
import type { Duplex } from 'node:stream'
import ssh2, { type Client } from 'ssh2'
import { codeOf, messageOf } from '../../errors.js'
import { after } from '../../timers.js'
import { algorithmsFor, hostKeyFrom } from '../host-key.js'
import type { ConnectionScope } from './connection-scope.js'
import { identitiesFor } from './identities.js'
import type { Hop } from './route.js'
import type { Trust } from './trust.js'

const REASONS: Record<string, string> = {
  ECONNREFUSED: 'the connection was refused',
  ECONNRESET: 'the connection was reset',
  EHOSTUNREACH: 'there is no route to it',
  ENOTFOUND: 'no host has that name',
}

export interface Dialing {
  hop: Hop
  /** The client of the jump host, if there is one. */
  via: Client | undefined
  scope: ConnectionScope
  timeoutSeconds: number | undefined
}

/** Logs in if the machine's key is accepted. If not, disconnects before a user name is sent, and returns that key. */
export async function handshake(dialing: Dialing, trust: Pick<Trust, 'keys' | 'accepts'>): Promise<Client | string> {
  const { hop, scope, timeoutSeconds = hop.connectSeconds } = dialing
  scope.signal.throwIfAborted()
  const fail = (why: string, cause?: unknown): void =>
    scope.close(`Cannot reach ${hop.label}: ${why}. Check the address, and that the machine is up.`, cause)
  const cancel = after(timeoutSeconds, () => fail(`there was no answer in ${timeoutSeconds} s`))
  try {
    const socket = await scope.race(dial(dialing, fail))
    const outcome = await scope.race(logIn(socket, hop, trust, fail))
    if (typeof outcome === 'string') socket.destroy()
    else watch(outcome, socket, dialing)
    return outcome
  } finally {
    cancel()
  }
}

type Fail = (why: string, cause?: unknown) => void

function dial({ hop: { host, port }, via, scope }: Dialing, fail: Fail): Promise<Duplex> {
  return new Promise((resolve) => {
    const own = (socket: Duplex): void => {
      socket.on('error', () => undefined)
      scope.onClose(() => socket.destroy())
      resolve(socket)
    }
    if (!via) return own(net.connect({ host, port, noDelay: true }))
    via.forwardOut('127.0.0.1', 0, host, port, (error, tunnel) =>
      error ? fail(`the jump host did not get through (${error.message})`, error) : own(tunnel),
    )
  })
}

function logIn(sock: Duplex, hop: Hop, trust: Pick<Trust, 'keys' | 'accepts'>, fail: Fail): Promise<Client | string> {
  const identities = identitiesFor(hop)
  const client = new ssh2.Client()
  const problems: string[] = []
  let isSettled = false
  return new Promise((resolve, reject) => {
    const settle = (outcome: Client | string | Error): void => {
      isSettled = true
      if (outcome instanceof Error) reject(outcome)
      else resolve(outcome)
    }
    client.on('ready', () => settle(client))
    client.on('end', () => isSettled || fail('it hung up'))
    client.on('close', () => isSettled || fail('it hung up'))
    client.on('error', (error) => {
      if (isSettled) return
      if (error.level === 'agent') problems.push(`The agent at ${hop.agent} failed: ${error.message}.`)
      else if (error.level === 'client-authentication') settle(identities.refusal(problems))
      else if (/authentication failures/i.test(error.message)) {
        settle(identities.refusal([...problems, 'The server allowed no more attempts, so some keys were not tried.']))
      } else fail(reasonOf(error), error)
    })
    client.connect({
      sock,
      username: hop.user,
      authHandler: identities.methods,
      algorithms: { serverHostKey: algorithmsFor(trust.keys) },
      // This must return a boolean at once. ssh2 takes anything but `false`, a promise included, as a yes.
      hostVerifier(blob: Buffer): boolean {
        const key = hostKeyFrom(blob)
        if (trust.accepts(key)) return true
        settle(key)
        return false
      },
      readyTimeout: 0,
      keepaliveInterval: hop.keepalive.seconds * 1000,
      keepaliveCountMax: Infinity,
    })
  })
}

/** ssh2 sends the keepalives. They queue behind an upload on a slow line, so here any byte counts as an answer. */
function watch(client: Client, socket: Duplex, { hop, scope }: Dialing): void {
  const { seconds, count } = hop.keepalive
  const lose = (why: string, cause?: unknown): void =>
    scope.close(`Lost the connection to ${hop.label}: ${why}.`, cause)
  client.on('error', (error) => lose(reasonOf(error), error))
  client.on('end', () => lose('it hung up')).on('close', () => lose('it hung up'))

  // Counts ticks and not time, so that a process that was itself busy or asleep does not blame the connection.
  let silentTicks = 0
  socket.on('data', () => (silentTicks = 0))
  const timer = setInterval(() => {
    if (silentTicks++ > count) lose(`it was silent for ${seconds * (count + 1)} s`)
  }, seconds * 1000)
  scope.onClose(() => clearInterval(timer))
}

function reasonOf(error: Error): string {
  return REASONS[codeOf(error) ?? ''] ?? messageOf(error)
}
