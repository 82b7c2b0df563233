import type { Envelope } from './schema.js'

/**
 * Why the envelope rules out a call to this tool, if it does. `spell` gives a name as it travels to a model, which
 * may use either spelling.
 */
export function toolObjection(
  { allowed_tools, forbidden_tools = [] }: Envelope,
  name: string,
  spell: (name: string) => string,
): string | undefined {
  const allowed = allowed_tools.find((tool) => tool === name) ?? allowed_tools.find((tool) => spell(tool) === name)
  for (const rule of forbidden_tools) {
    const pieces = rule.split('*')
    if (matches(pieces, allowed ?? name)) return `forbidden tool: ${allowed ?? name}`
    if (
      allowed === undefined &&
      matches(
        pieces.map((piece) => piece && spell(piece)),
        name,
      )
    ) {
      return `forbidden tool: ${pieces.length === 1 ? rule : withPrefix(pieces[0] ?? '', name)}`
    }
  }
  return allowed === undefined ? `unnamed tool: ${name}` : undefined
}

function matches(pieces: string[], name: string): boolean {
  const escaped = pieces.map((piece) => piece.replace(/[^\w]/g, '\\$&'))
  return new RegExp(`^${escaped.join('.*')}$`, 's').test(name)
}

/** Gives `shell_exec` back as `shell.exec`, when the rule that caught it is `shell.*`. */
function withPrefix(prefix: string, name: string): string {
  return prefix + name.slice(prefix.length)
}
