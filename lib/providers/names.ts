import { sha256 } from '../formats/digest.js'

const MAX_NAME_LENGTH = 64
const ID_FORMS = { portable: /^[\w-]{1,40}$/, mistral: /^[a-zA-Z0-9]{9}$/, kimi: /^functions\.[\w-]+:\d+$/ }

/** A tool's name in the spelling that every provider accepts: `repo.search` becomes `repo_search`. */
export function wireName(name: string): string {
  return name.replace(/[^\w-]/gu, '_').slice(0, MAX_NAME_LENGTH) || '_'
}

/** The two-way map between the tools of one request and their names on the wire. */
export interface ToolNames {
  /** Always returns a valid name, even for a tool that is not offered. */
  toWire(name: string): string
  /** A name that was not offered is returned unchanged. */
  fromWire(name: string): string
}

/** Assigns each declared name a unique wire name, whatever the order of the names. */
export function toolNames(declared: readonly string[]): ToolNames {
  const names = [...new Set(declared)].sort()
  // Names that are already valid are assigned first, so that `a_b` never loses its spelling to `a.b`.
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

/** The form of call id that a model needs in its history. Kimi's is `functions.NAME:NUMBER`. */
type IdForm = keyof typeof ID_FORMS

/** A model that needs a special id form needs it from any server, so it is detected by name. */
export function idFormFor(modelName: string): IdForm {
  if (/kimi/i.test(modelName)) return 'kimi'
  return /(mis|mix|minis|magis|codes|devs|pix)tral/i.test(modelName) ? 'mistral' : 'portable'
}

/**
 * Allocates call ids of one form that differ from `taken` and from each other. An id that is already valid and unique
 * is kept. Any other is replaced by one that depends only on the ids before it.
 */
export function callIds(
  form: IdForm,
  taken: Iterable<string> = [],
): (call: { id: string; name: string }, isOwn: boolean) => string {
  const used = new Set(taken)
  return ({ id: wanted, name }, isOwn) => {
    // A server may serve Kimi under any name, so the model's own Kimi-style ids also select that form.
    const needed = isOwn && ID_FORMS.kimi.test(wanted) ? 'kimi' : form
    let id = wanted
    for (let number = used.size; !ID_FORMS[needed].test(id) || used.has(id); number++) {
      id = needed === 'kimi' ? `functions.${wireName(name)}:${number}` : shortHash([id, used.size])
    }
    used.add(id)
    return id
  }
}

/** Nine letters and digits, which is the only form of call id that Mistral's chat templates take. */
export function shortHash(value: unknown): string {
  return sha256(JSON.stringify(value)).slice(0, 9)
}
