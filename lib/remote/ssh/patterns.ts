/** Whether a name fits one of OpenSSH's patterns, and none of those that start with `!`. */
export function matchesAny(patterns: readonly string[], name: string): boolean {
  const fitting = patterns.filter((pattern) => matches(pattern.replace(/^!/, ''), name))
  return fitting.length > 0 && !fitting.some((pattern) => pattern.startsWith('!'))
}

/** Only `*` and `?` are special, so the brackets of `[host]:port` are text. */
export function matches(pattern: string, name: string): boolean {
  const source = pattern
    .replace(/[$()+.[\\\]^{|}]/g, '\\$&')
    .replaceAll('?', '.')
    .replace(/\*+/g, '.*')
  return new RegExp(`^${source}$`).test(name)
}
