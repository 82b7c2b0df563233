import { Refusal } from '../../errors.js'
import type { Target } from '../targets.js'
import { configFor, tokensOf, type HostConfig } from './config.js'
import { expand, withHome } from './tokens.js'

const LONGEST_ROUTE = 10

/** One machine on the way to a target, with all that the target and ~/.ssh/config say of it. */
export interface Hop {
  /** For messages. */
  label: string
  host: string
  port: number
  user: string
  /** The keys that were asked for by name. With none, the default files are tried. */
  keyFiles: string[]
  identitiesOnly: boolean
  agent: string | undefined
  /** The name under which `known_hosts` lists it. */
  knownAs: string
  userKnownHosts: string[]
  globalKnownHosts: string[]
  connectSeconds: number
  keepalive: { seconds: number; count: number }
  /** The jump host that it is reached through. */
  via?: Hop
}

type Address = Pick<Target, 'host' | 'user' | 'port' | 'key'>

/** How to reach a target. What the target says wins over ~/.ssh/config. */
export function routeTo(target: Target): Hop {
  return hopTo(target, target.name, 0)
}

function hopTo(address: Address, name: string, depth: number, earlierJumps?: string[]): Hop {
  if (depth > LONGEST_ROUTE) {
    const advice = `Give ${address.host} "ProxyJump none".`
    throw new Refusal('ssh_config', `~/.ssh/config: ProxyJump goes in a circle through ${address.host}. ${advice}`)
  }
  const config = configFor(address)
  const tokens = tokensOf(address.host, config)
  const { h: host, r: user } = tokens
  const port = portOf(tokens.p, address.host)
  const alias = config.hostkeyalias?.[0]?.toLowerCase()
  const paths = (words: string[] = []): string[] =>
    words.filter((word) => word !== 'none').map((word) => withHome(expand(word, tokens)))

  const jumps = earlierJumps ?? jumpsOf(config, address.host).map((jump) => expand(jump, tokens))
  const [agent] = config.identityagent ?? []
  return {
    label: `${name} (${user}@${host}${port === 22 ? '' : ` port ${port}`})`,
    host,
    port,
    user,
    keyFiles: [...(address.key ? [address.key] : []), ...paths(config.identityfile)],
    identitiesOnly: /^(yes|true)$/i.test(config.identitiesonly?.[0] ?? ''),
    agent: agent && !/^(\$\w+|SSH_AUTH_SOCK)$/.test(agent) ? paths([agent])[0] : agentIn(agent),
    knownAs: alias ?? (port === 22 ? host : `[${host}]:${port}`),
    userKnownHosts: paths(config.userknownhostsfile ?? ['~/.ssh/known_hosts', '~/.ssh/known_hosts2']),
    globalKnownHosts: paths(config.globalknownhostsfile ?? ['/etc/ssh/ssh_known_hosts']),
    connectSeconds: positive(config.connecttimeout) ?? 30,
    keepalive: {
      seconds: positive(config.serveraliveinterval) ?? 10,
      count: positive(config.serveralivecountmax) ?? 3,
    },
    via: lastOf(jumps, depth + 1),
  }
}

/** Only the first host of a chain may have a proxy of its own. */
function lastOf(jumps: string[], depth: number): Hop | undefined {
  const jump = jumps.at(-1)
  if (jump === undefined) return undefined
  const [, user, bracketed, plain, port] = /^(?:ssh:\/\/)?(?:(.+)@)?(?:\[(.+)\]|([^:]+))(?::(\d+))?$/.exec(jump) ?? []
  const host = bracketed ?? plain
  if (!host) throw new Refusal('ssh_config', `~/.ssh/config: ProxyJump has "${jump}". Write [USER@]HOST[:PORT].`)
  const address = { host, user, port: port === undefined ? undefined : portOf(port, host) }
  return hopTo(address, `the jump host ${host}`, depth, jumps.length > 1 ? jumps.slice(0, -1) : undefined)
}

function jumpsOf({ proxycommand, proxyjump = ['none'] }: HostConfig, host: string): string[] {
  if (proxycommand && proxycommand[0] !== 'none') {
    const advice = 'Use ProxyJump, or forward a local port with "ssh -L" and make that port the target.'
    throw new Refusal(
      'ssh_config',
      `~/.ssh/config gives ${host} a ProxyCommand, which Stepbook does not run. ${advice}`,
    )
  }
  return proxyjump[0] === 'none' ? [] : proxyjump.flatMap((word) => word.split(','))
}

function agentIn(variable = 'SSH_AUTH_SOCK'): string | undefined {
  return process.env[variable.replace('$', '')] || undefined
}

function portOf(text: string, host: string): number {
  if (/^\d+$/.test(text) && Number(text) >= 1 && Number(text) <= 65_535) return Number(text)
  throw new Refusal('ssh_config', `~/.ssh/config: the port of ${host} is "${text}". Give a number from 1 to 65535.`)
}

function positive(words: string[] = []): number | undefined {
  return Number(words[0]) > 0 ? Number(words[0]) : undefined
}
