const DEFAULT_PORTS = new Map([
  ['http:', '80'],
  ['https:', '443'],
])

/** A host that a flow has listed. With no port it stands for the scheme's default. */
interface Host {
  name: string
  port?: string
  /** Whether it stands for the names under it, instead of itself. */
  isWildcard: boolean
}

/** Reads `example.com`, `*.example.com` or either with a port. The name is spelt as a URL would spell it. */
export function parseHost(text: string): Host | undefined {
  const [, star, name, port] = /^(\*\.)?(\[[\da-f:.]+\]|[^\s/\\:@*?#]+)(?::(\d+))?$/i.exec(text) ?? []
  if (!name || !URL.canParse(`http://${name}`)) return undefined
  return { name: new URL(`http://${name}`).hostname, port, isWildcard: Boolean(star) }
}

/** Whether this is an http or https URL on one of these hosts. */
export function isListed({ protocol, hostname, port }: URL, hosts: readonly Host[]): boolean {
  const usual = DEFAULT_PORTS.get(protocol)
  if (usual === undefined) return false
  return hosts.some(
    (host) =>
      (host.isWildcard ? hostname.endsWith(`.${host.name}`) : hostname === host.name) &&
      (host.port ?? usual) === (port || usual),
  )
}
