import type { Client } from 'ssh2'
import { StepbookError } from '../../errors.js'
import type { RemoteOptions } from '../options.js'
import type { Target } from '../targets.js'
import { ConnectionScope } from './connection-scope.js'
import type { Dialing } from './handshake.js'
import { linkOver, type Link } from './link.js'
import { routeTo, type Hop } from './route.js'
import { Trust } from './trust.js'

interface ConnectOptions extends Pick<RemoteOptions, 'confirm' | 'signal' | 'onNote'> {
  /** How long each machine on the way has to let us in. Default: its `ConnectTimeout`, or 30. */
  timeoutSeconds?: number
}

/**
 * Logs in to a target, having verified it and each jump host. Fails with `unreachable`, which is worth trying again,
 * or with a refusal, which is not: `host_key_changed`, `host_key_unknown`, `ssh_auth` or `ssh_config`.
 */
export async function connect(target: Target, options: ConnectOptions = {}): Promise<Link> {
  const hop = await resolveRoute(target, options)
  const scope = new ConnectionScope(hop.label, options.signal)
  try {
    return linkOver(await logInTo(hop, scope, options, target), hop.label, scope)
  } catch (error) {
    scope.close(`The connection to ${hop.label} failed.`)
    throw error
  }
}

/** The key that a target shows, as `TYPE BASE64`, without logging in to it. The key is not verified. */
export async function hostKeyOf(target: Target, options: ConnectOptions = {}): Promise<string> {
  const hop = await resolveRoute(target, options)
  const scope = new ConnectionScope(hop.label, options.signal)
  try {
    const shown = await shakeHands(await reachJumpHost(hop, scope, options), { keys: [], accepts: () => false })
    if (typeof shown !== 'string') throw new Error(`Logged in to ${hop.label} though no host key was accepted.`)
    return shown
  } finally {
    scope.close(`The connection to ${hop.label} was closed.`)
  }
}

async function reachJumpHost(hop: Hop, scope: ConnectionScope, options: ConnectOptions): Promise<Dialing> {
  const via = hop.via && (await logInTo(hop.via, scope, options))
  return { hop, via, scope, timeoutSeconds: options.timeoutSeconds }
}

/** A person is asked between two connections, so that no timeout runs while they check the fingerprint. */
async function logInTo(hop: Hop, scope: ConnectionScope, options: ConnectOptions, target?: Target): Promise<Client> {
  const trust = new Trust(hop, target)
  const dialing = await reachJumpHost(hop, scope, options)
  for (;;) {
    const outcome = await shakeHands(dialing, trust)
    if (typeof outcome !== 'string') return outcome
    await scope.race(trust.confirmOrRefuse(outcome, options.confirm))
  }
}

/** An abort fails as it would a moment later, when there is a connection to interrupt. */
function resolveRoute(target: Target, options: ConnectOptions): Promise<Hop> {
  return routeTo(target, options).catch((cause: unknown) => {
    if (!options.signal?.aborted) throw cause
    throw new StepbookError('unreachable', `The connection to ${target.name} was interrupted.`, { cause })
  })
}

/** ssh2 loads only here, on first use. A host is not sent it, and never opens a connection. */
async function shakeHands(dialing: Dialing, trust: Pick<Trust, 'keys' | 'accepts'>): Promise<Client | string> {
  const { handshake } = await import('./handshake.js')
  return handshake(dialing, trust)
}
