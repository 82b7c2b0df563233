import { messageOf } from '../../errors.js'
import { isObject } from '../../formats/json.js'
import { badSkill } from './error.js'

/** A top-level `key: value`, with the indented lines that continue it. */
const ENTRY = /^([\w-]+):[ \t]+(\S.*(?:\n+[ \t]+.*)*)/gm

/** Splits a skill's text into the fields of its front matter and the instructions below it. */
export async function splitFrontMatter(
  text: string,
  file: string,
): Promise<{ fields: Record<string, unknown>; body: string }> {
  if (!/^\s*---[ \t]*\n/.test(text)) return { fields: {}, body: text }
  const [, matter, body] = /^(\s*---[ \t]*\n(?:.*?\n)??)---[ \t]*(?:\n|$)(.*)/s.exec(text) ?? []
  if (matter === undefined || body === undefined)
    throw badSkill(file, 'its front matter never ends. Add a line of ---.')

  // Text pasted from a web page has no-break spaces, which YAML does not treat as spaces.
  const { value, fault } = await parseLeniently(matter.replaceAll('\u00A0', ' '))
  if (fault !== undefined) throw badSkill(file, `its front matter is not valid YAML. ${fault}`)
  if (isObject(value)) return { fields: value, body }
  throw badSkill(file, 'its front matter must be lines of "key: value".')
}

/** Reads a value that is not YAML, such as `Use when: asked` or `[a] [b]`, as text, which is what its author meant. */
async function parseLeniently(yaml: string): Promise<{ value?: unknown; fault?: string }> {
  const { parseDocument } = await import('../../inlined/yaml.js')
  const parse = (source: string): { value?: unknown; fault?: string } => {
    const document = parseDocument(source, { logLevel: 'error' })
    if (document.errors[0]) return { fault: document.errors[0].message }
    try {
      return { value: document.toJS() ?? {} }
    } catch (error) {
      // A value such as `*.ts` parses as an alias, and fails only here.
      return { fault: messageOf(error) }
    }
  }
  // The line breaks stay, so that an error further down names the right line.
  const quoted = (entry: string, key: string, value: string): string =>
    parse(entry).fault === undefined ? entry : `${key}: '${value.replaceAll("'", "''").replace(/^\t/gm, ' ')}'`

  const strict = parse(yaml)
  return strict.fault === undefined ? strict : parse(yaml.replace(ENTRY, quoted))
}
