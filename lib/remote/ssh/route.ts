import fs from 'node:fs'
import net from 'node:net'
import { Refusal } from '../../errors.js'
import type { RemoteOptions } from '../options.js'
import type { Target } from '../targets.js'
import { askSsh } from './ask-ssh.js'
import { givenBy, jumpsIn, parseJump, type Destination, type HostConfig } from './config.js'
import { canonicalizes, readConfig } from './read-config.js'
import { expand, tokensOf, withHome } from './tokens.js'

const LONGEST_ROUTE = 10
const SECONDS_IN: Record<string, number> = { s: 1, m: 60, h: 3600, d: 86_400, w: 604_800 }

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

type Address = Destination & Pick<Target, 'key'>
type RouteOptions = Pick<RemoteOptions, 'signal' | 'onNote'>

/** How to reach a target. What the target says wins over ~/.ssh/config. */
export function routeTo({ name, host, user, port, key }: Target, options: RouteOptions = {}): Promise<Hop> {
  return hopTo({ host, user, port, key }, name, 0, options)
}

async function hopTo(address: Address, name: string, depth: number, options: RouteOptions): Promise<Hop> {
  if (depth > LONGEST_ROUTE) {
    const advice = `Give ${address.host} "ProxyJump none".`
    throw new Refusal('ssh_config', `~/.ssh/config: ProxyJump goes in a circle through ${address.host}. ${advice}`)
  }
  const config = await configFor(address, options)
  assertNoProxyCommand(config, address.host)
  const tokens = tokensOf(address.host, config)
  const { h: host, r: user } = tokens
  const port = portOf(tokens.p, address.host)
  const alias = config.hostkeyalias?.[0]?.toLowerCase()
  const paths = (words: string[] = []): string[] =>
    words.filter((word) => word !== 'none').map((word) => withHome(expand(word, tokens)))

  const jumps = jumpsIn(config).map((jump) => expand(jump, tokens))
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
    globalKnownHosts: paths(config.globalknownhostsfile ?? ['/etc/ssh/ssh_known_hosts', '/etc/ssh/ssh_known_hosts2']),
    connectSeconds: secondsOf('ConnectTimeout', config.connecttimeout) || 30,
    keepalive: {
      seconds: secondsOf('ServerAliveInterval', config.serveraliveinterval) || 10,
      count: positive(config.serveralivecountmax) ?? 3,
    },
    via: await lastOf(jumps, depth + 1, options),
  }
}

/** OpenSSH has the last word on its own file. Without it, Stepbook reads the file, and says what it cannot do. */
async function configFor(destination: Destination, { signal, onNote }: RouteOptions): Promise<HostConfig> {
  const file = withHome('~/.ssh/config')
  if (!fs.existsSync(file)) return givenBy(destination)
  const answer = await askSsh(file, destination, signal)
  if (typeof answer === 'object') return answer

  const config = readConfig(file, destination)
  if (answer) onNote?.(`"ssh -G" failed, so Stepbook has read ${file} itself: ${answer}`)
  const { h: host } = tokensOf(destination.host, config)
  if (canonicalizes(config) && config.canonicaldomains && !net.isIP(host)) {
    onNote?.(`CanonicalDomains needs an ssh program that works, so ${host} is looked up as it is written.`)
  }
  return config
}

/** Only the first host of a chain may have a proxy of its own. */
async function lastOf(jumps: string[], depth: number, options: RouteOptions): Promise<Hop | undefined> {
  const last = jumps.at(-1)
  if (last === undefined) return undefined
  const { host, user, port } = parseJump(last) ?? {}
  if (!host) throw new Refusal('ssh_config', `~/.ssh/config: ProxyJump has "${last}". Write [USER@]HOST[:PORT].`)
  const jump = jumps.slice(0, -1).join(',')
  const address = { host, user, port: port === undefined ? undefined : portOf(port, host), jump }
  return hopTo(address, `the jump host ${host}`, depth, options)
}

function assertNoProxyCommand({ proxycommand = ['none'] }: HostConfig, host: string): void {
  if (proxycommand[0] === 'none') return
  const advice = 'Use ProxyJump, or forward a local port with "ssh -L" and make that port the target.'
  throw new Refusal('ssh_config', `~/.ssh/config gives ${host} a ProxyCommand, which Stepbook does not run. ${advice}`)
}

function agentIn(variable = 'SSH_AUTH_SOCK'): string | undefined {
  return process.env[variable.replace('$', '')] || undefined
}

function portOf(text: string, host: string): number {
  if (/^\d+$/.test(text) && Number(text) >= 1 && Number(text) <= 65_535) return Number(text)
  throw new Refusal('ssh_config', `~/.ssh/config: the port of ${host} is "${text}". Give a number from 1 to 65535.`)
}

/** Takes a time such as `90` or `1m30s`. Returns 0 if none is set. */
function secondsOf(keyword: string, [text = 'none']: string[] = []): number {
  if (text === 'none') return 0
  if (!/^\d+([smhdw]\d+)*[smhdw]?$/i.test(text)) {
    throw new Refusal('ssh_config', `~/.ssh/config: ${keyword} is "${text}". Give a time such as 30 or 2m.`)
  }
  const parts = [...text.toLowerCase().matchAll(/(\d+)(\D?)/g)]
  return parts.reduce((sum, [, count, unit = '']) => sum + Number(count) * (SECONDS_IN[unit] ?? 1), 0)
}

function positive(words: string[] = []): number | undefined {
  return Number(words[0]) > 0 ? Number(words[0]) : undefined
}
