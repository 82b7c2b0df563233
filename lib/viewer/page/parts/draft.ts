// What a person has entered in the fields of a form, and the value that it stands for.
import { messageOf } from '../../../errors.js'
import type { Json } from '../../api-types.js'
import { choiceName, type Field } from './fields.js'

/** The state of one field. */
export interface Entry {
  /** What its control holds. A choice, or a list of them, is held as JSON. */
  text: string
  /** Whether it is set to null, or is a group that is left out. */
  isOff: boolean
}

/** The entries that have been changed. */
export type Draft = ReadonlyMap<string, Entry>

/** What is wrong, by the path of the field. */
export type Issues = Map<string, string>

export function entryOf(field: Field, draft: Draft): Entry {
  const { kind, initial, isNullable, isRequired } = field
  const startsOff = isRequired ? isNullable : kind === 'group'
  const isOff = initial === undefined ? startsOff : initial === null && isNullable
  return draft.get(keyOf(field)) ?? { text: initial === undefined || isOff ? '' : textOf(field, initial), isOff }
}

export function withEntry(draft: Draft, field: Field, entry: Entry): Draft {
  return new Map(draft).set(keyOf(field), entry)
}

/** Whether an empty field is left out of the value. One with a default is not, since that would bring the default back. */
export function mayBeLeftOut(field: Field): boolean {
  return !field.isRequired && field.default === undefined
}

/**
 * The value that the form shows. It adds to `issues` only what cannot be read at all, since the run has the schema
 * itself. `needsText` counts required text that is empty as forgotten.
 */
export function valueOf(field: Field, draft: Draft, issues: Issues, needsText: boolean): Json | undefined {
  const { text, isOff } = entryOf(field, draft)
  if (isOff) return field.kind === 'group' && (mayBeLeftOut(field) || !field.isNullable) ? undefined : null
  if (field.kind === 'group') {
    const entries = field.fields.flatMap((inner) => {
      const value = valueOf(inner, draft, issues, needsText)
      return value === undefined ? [] : [[inner.label, value] as const]
    })
    return Object.fromEntries(entries)
  }
  if (field.initial !== undefined && !draft.has(keyOf(field))) {
    // A default need not be a valid input, so the schema is left to fill it in.
    return !field.isRequired && field.initial === field.default ? undefined : field.initial
  }
  try {
    const isEmpty = (field.kind === 'text' ? withoutFinalNewlines(text) : text.trim()) === ''
    return isEmpty ? emptyValue(field, needsText) : parse(field, text)
  } catch (error) {
    issues.set(field.path, messageOf(error))
    return undefined
  }
}

/** Each line of a schema's refusal, under the innermost field that it names. Any other message has none. */
export function issuesIn(refusal: string, root: Field, draft: Draft): Issues {
  const issues: Issues = new Map()
  const [, lines] = /^the (?:input does not fit the flow|answer to .*? stays open):\s(.*)/is.exec(refusal) ?? []
  for (const line of lines?.split('\n') ?? []) {
    const field = fieldNamedBy(line, root, draft)
    const rest =
      field.path === '' && !line.startsWith('[') ? line : line.slice(field.path.length).replace(/^(: |\.)/, '')
    const items = field.kind === 'lines' ? linesOf(entryOf(field, draft).text) : []
    const issue = rest.replace(/^\[(\d+)\](?=: )/, (place, index) =>
      items[Number(index)] ? `“${items[Number(index)]}”` : place,
    )
    issues.set(field.path, [issues.get(field.path) ?? [], issue].flat().join('\n'))
  }
  return issues
}

/** Enter at the end of a text is a habit, and the line break that it leaves cannot be seen. */
export function withoutFinalNewlines(text: string): string {
  return text.replace(/\n+$/, '')
}

/** A draft may outlast an edit of the schema, which can give a path another kind. */
function keyOf({ kind, path }: Field): string {
  return `${kind} ${path}`
}

function fieldNamedBy(line: string, field: Field, draft: Draft): Field {
  const shown = field.kind === 'group' && !entryOf(field, draft).isOff ? field.fields : []
  const inner = shown.find(({ path }) => line.startsWith(path) && /^(: |[.[])/.test(line.slice(path.length)))
  return inner ? fieldNamedBy(line, inner, draft) : field
}

function emptyValue(field: Field, needsText: boolean): Json | undefined {
  const { kind, isRequired, isNullable, initial } = field
  if (mayBeLeftOut(field)) return undefined
  if (kind === 'lines' || kind === 'choices') return []
  if (kind === 'text' && !(needsText && isRequired && initial === undefined)) return ''
  const hint = field.default === undefined ? '' : ` Its default is ${choiceName(field.default)}.`
  throw new Error(`${kind === 'choice' ? 'Choose one' : 'Fill this in'}${isNullable ? ', or choose None' : ''}.${hint}`)
}

function parse({ kind, fields: [item] }: Field, text: string): Json {
  if (kind === 'text') return withoutFinalNewlines(text)
  if (kind === 'date') return text
  if (kind === 'date-time') return new Date(text).toISOString()
  if (kind === 'lines' && item) return linesOf(text).map((line) => parse(item, line))
  if (kind === 'number') {
    if (Number.isFinite(Number(text))) return Number(text)
    throw new Error(`“${text}” is not a number.`)
  }
  try {
    return JSON.parse(text) as Json
  } catch (error) {
    throw new Error(`This is not JSON: ${messageOf(error)}`, { cause: error })
  }
}

function textOf({ kind, fields: [item] }: Field, value: Json): string {
  if (kind === 'lines' && item && Array.isArray(value)) return value.map((each) => textOf(item, each)).join('\n')
  if (typeof value !== 'string' || kind === 'json' || kind === 'choice') return JSON.stringify(value)
  return kind === 'date-time' ? localTime(new Date(value)) : value
}

/** As a `datetime-local` control holds it. */
function localTime(date: Date): string {
  return new Date(date.getTime() - date.getTimezoneOffset() * 60_000).toJSON()?.slice(0, 19) ?? ''
}

function linesOf(text: string): string[] {
  return text.split('\n').flatMap((line) => line.trim() || [])
}
