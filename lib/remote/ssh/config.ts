// What ~/.ssh/config says of a host, whether `ssh` or Stepbook has read it.

const KEYWORDS = [
  'canonicaldomains',
  'canonicalizehostname',
  'connecttimeout',
  'globalknownhostsfile',
  'hostkeyalias',
  'hostname',
  'identitiesonly',
  'identityagent',
  'identityfile',
  'port',
  'proxycommand',
  'proxyjump',
  'serveralivecountmax',
  'serveraliveinterval',
  'user',
  'userknownhostsfile',
] as const

type Keyword = (typeof KEYWORDS)[number]

/** The words of each keyword that applies to a host. `hostname` is final, and paths may still hold tokens. */
export type HostConfig = Partial<Record<Keyword, string[]>> & {
  /** What `%C` stands for, if `ssh` has said. It differs between versions. */
  hash?: string
}

/** What would be on the command line of `ssh`, and so wins over the file. */
export interface Destination {
  host: string
  user?: string
  port?: number
  /** As for `ProxyJump`. */
  jump?: string
}

export function givenBy({ user, port, jump }: Destination): HostConfig {
  return { ...(user && { user: [user] }), ...(port && { port: [String(port)] }), ...(jump && { proxyjump: [jump] }) }
}

export function isKeyword(word: string): word is Keyword {
  return KEYWORDS.some((each) => each === word)
}

/** The hosts of `ProxyJump`, in the order in which they are passed through. */
export function jumpsIn({ proxyjump = ['none'] }: HostConfig): string[] {
  return proxyjump[0] === 'none' ? [] : proxyjump.flatMap((word) => word.split(','))
}

/** Takes `[ssh://][USER@]HOST[:PORT]`. */
export function parseJump(jump: string): { host: string; user?: string; port?: string } | undefined {
  const [, user, bracketed, plain, port] = /^(?:ssh:\/\/)?(?:(.+)@)?(?:\[(.+)\]|([^:]+))(?::(\d+))?$/.exec(jump) ?? []
  const host = bracketed ?? plain
  return host ? { host, user, port } : undefined
}
