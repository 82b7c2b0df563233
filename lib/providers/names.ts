import { sha256 } from '../formats/digest.js'

const MAX_NAME_LENGTH = 64
const LEGAL_ID = /^[\w-]{1,40}$/

/** A tool's name in the spelling that every provider accepts: `repo.search` becomes `repo_search`. */
export function wireName(name: string): string {
  return name.replace(/[^\w-]/gu, '_').slice(0, MAX_NAME_LENGTH) || '_'
}

/** The two-way map between the tools of one request and their names on the wire. */
export interface ToolNames {
  /** Always legal, even for a tool that is not on offer. */
  toWire(name: string): string
  /** A name that was not offered comes back as it was spelt. */
  fromWire(name: string): string
}

/** Gives each declared name a wire name of its own. The order of the names makes no difference. */
export function toolNames(declared: readonly string[]): ToolNames {
  const names = [...new Set(declared)].sort()
  // Legal names are seated first, so that `a_b` never loses its spelling to `a.b`.
  const byWire = new Map(names.filter((name) => wireName(name) === name).map((name) => [name, name]))
  for (const name of names.filter((name) => wireName(name) !== name)) {
    const plain = wireName(name)
    let wire = plain
    while (byWire.has(wire)) wire = `${plain.slice(0, MAX_NAME_LENGTH - 10)}_${shortHash([name, wire])}`
    byWire.set(wire, name)
  }
  const byName = new Map([...byWire].map(([wire, name]) => [name, wire]))
  return {
    toWire: (name) => byName.get(name) ?? wireName(name),
    fromWire: (name) => byWire.get(name) ?? name,
  }
}

/**
 * Hands out call ids that every provider accepts and that differ from `taken` and from each other. An id that is
 * already both is kept. Any other is replaced by one that depends only on the ids before it.
 */
export function callIds(taken: Iterable<string> = []): (wanted: string) => string {
  const used = new Set(taken)
  return (wanted) => {
    let id = wanted
    while (!LEGAL_ID.test(id) || used.has(id)) id = shortHash([id, used.size])
    used.add(id)
    return id
  }
}

/** Nine letters and digits, which is the only form of call id that Mistral's chat templates take. */
export function shortHash(value: unknown): string {
  return sha256(JSON.stringify(value)).slice(0, 9)
}
