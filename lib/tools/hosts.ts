const DEFAULT_PORTS = new Map([
  ['http:', '80'],
  ['https:', '443'],
])

/** A host in a flow's allowlist. No port means the scheme's default port. */
interface Host {
  name: string
  port?: string
  /** Whether it matches the subdomains of `name` instead of `name` itself. */
  isWildcard: boolean
}

/** Parses `example.com` or `*.example.com`, with an optional port. The name is normalized as in a URL. */
export function parseHost(text: string): Host | undefined {
  const [, star, name, port] = /^(\*\.)?(\[[\da-f:.]+\]|[^\s/\\:@*?#]+)(?::(\d+))?$/i.exec(text) ?? []
  if (!name || !URL.canParse(`http://${name}`)) return undefined
  return { name: new URL(`http://${name}`).hostname, port, isWildcard: Boolean(star) }
}

/** Whether this is an http or https URL on one of these hosts. */
export function isListed({ protocol, hostname, port }: URL, hosts: readonly Host[]): boolean {
  const defaultPort = DEFAULT_PORTS.get(protocol)
  if (defaultPort === undefined) return false
  return hosts.some(
    (host) =>
      (host.isWildcard ? hostname.endsWith(`.${host.name}`) : hostname === host.name) &&
      (host.port ?? defaultPort) === (port || defaultPort),
  )
}
