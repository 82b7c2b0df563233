import type { Client } from 'ssh2'
import type { RemoteOptions } from '../options.js'
import type { Target } from '../targets.js'
import { handshake, type Attempt } from './handshake.js'
import { Lifeline } from './lifeline.js'
import { linkOver, type Link } from './link.js'
import { routeTo, type Hop } from './route.js'
import { Trust } from './trust.js'

export type { Channel } from './channel.js'
export type { Link } from './link.js'

export interface ConnectOptions extends Pick<RemoteOptions, 'confirm' | 'signal'> {
  /** How long each machine on the way has to let us in. Default: its `ConnectTimeout`, or 30. */
  timeoutSeconds?: number
}

/**
 * Logs in to a target, having verified it and each jump host. Fails with `unreachable`, which is worth trying again,
 * or with a refusal, which is not: `host_key_changed`, `host_key_unknown`, `ssh_auth` or `ssh_config`.
 */
export async function connect(target: Target, options: ConnectOptions = {}): Promise<Link> {
  const hop = routeTo(target)
  const lifeline = new Lifeline(hop.label, options.signal)
  try {
    return linkOver(await enter(hop, lifeline, options, target), hop.label, lifeline)
  } catch (error) {
    lifeline.cut(`The connection to ${hop.label} failed.`)
    throw error
  }
}

/** The key that a target shows, as `TYPE BASE64`, without logging in to it. Nothing vouches for this key. */
export async function hostKeyOf(target: Target, options: ConnectOptions = {}): Promise<string> {
  const hop = routeTo(target)
  const lifeline = new Lifeline(hop.label, options.signal)
  try {
    const shown = await handshake(await approach(hop, lifeline, options), { keys: [], accepts: () => false })
    if (typeof shown !== 'string') throw new Error(`Logged in to ${hop.label} though no host key was accepted.`)
    return shown
  } finally {
    lifeline.cut(`The connection to ${hop.label} was closed.`)
  }
}

async function approach(hop: Hop, lifeline: Lifeline, options: ConnectOptions): Promise<Attempt> {
  const via = hop.via && (await enter(hop.via, lifeline, options))
  return { hop, via, lifeline, timeoutSeconds: options.timeoutSeconds }
}

/** A person is asked between two connections, so that no timeout runs while they check the fingerprint. */
async function enter(hop: Hop, lifeline: Lifeline, options: ConnectOptions, target?: Target): Promise<Client> {
  const trust = new Trust(hop, target)
  const attempt = await approach(hop, lifeline, options)
  for (;;) {
    const outcome = await handshake(attempt, trust)
    if (typeof outcome !== 'string') return outcome
    await lifeline.race(trust.learn(outcome, options.confirm))
  }
}
