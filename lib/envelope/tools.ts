import type { Envelope } from './schema.js'

/** Why the envelope rules out a tool. A breach's reason begins `RULE tool: TOOL`. */
export interface ToolObjection {
  rule: 'forbidden' | 'unnamed'
  /** Spelt as the envelope has it, as far as that is known. */
  tool: string
}

/** Why a call is not allowed, if it is not. `toWireName` returns the name sent to models, which may use either form. */
export function toolObjection(
  { allowed_tools, forbidden_tools = [] }: Envelope,
  name: string,
  toWireName: (name: string) => string,
): ToolObjection | undefined {
  const allowed = allowed_tools.find((tool) => tool === name) ?? allowed_tools.find((tool) => toWireName(tool) === name)
  for (const pattern of forbidden_tools) {
    const pieces = pattern.split('*')
    if (matches(pieces, allowed ?? name)) return { rule: 'forbidden', tool: allowed ?? name }
    const wirePieces = pieces.map((piece) => piece && toWireName(piece))
    if (allowed === undefined && matches(wirePieces, name)) {
      return { rule: 'forbidden', tool: pieces.length === 1 ? pattern : withPrefix(pieces[0] ?? '', name) }
    }
  }
  return allowed === undefined ? { rule: 'unnamed', tool: name } : undefined
}

/** Whether a breach with this reason was a call to a tool that the envelope neither allows nor forbids. */
export function isUnnamedTool(reason: string): boolean {
  return reason.startsWith('unnamed tool:')
}

function matches(pieces: string[], name: string): boolean {
  const escaped = pieces.map((piece) => piece.replace(/[^\w]/g, '\\$&'))
  return new RegExp(`^${escaped.join('.*')}$`, 's').test(name)
}

/** Turns `shell_exec` back into `shell.exec`, when the pattern that matched it is `shell.*`. */
function withPrefix(prefix: string, name: string): string {
  return prefix + name.slice(prefix.length)
}
