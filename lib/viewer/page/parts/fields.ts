// A JSON Schema as the fields of a form.
import type { Json } from '../../api-types.js'
import { isRecord } from '../labels.js'

type Schema = Record<string, Json>

export interface Field {
  /** Where it is in the value, as an error names it: `address.country`. Empty for the whole value. */
  path: string
  label: string
  /** `choices` is a list of some of the choices, and `lines` a list of text or numbers. */
  kind: 'text' | 'number' | 'date' | 'date-time' | 'choice' | 'choices' | 'lines' | 'group' | 'json'
  isRequired: boolean
  isNullable: boolean
  description?: string
  /** What the schema puts in its place if it is left out. */
  default?: Json
  /** What the form starts with: its default, or its part of its group's. */
  initial?: Json
  choices: Json[]
  /** Those of a group, or the one that stands for each item of a list. */
  fields: Field[]
  bounds: { min?: number; max?: number; step: 1 | 'any' }
}

type Place = Pick<Field, 'path' | 'label' | 'isRequired' | 'initial'>

export function fieldOf(schema: Json | undefined, label: string, isRequired: boolean): Field {
  const root = isRecord(schema) ? schema : {}
  return fieldAt({ path: '', label, isRequired }, root, isRecord(root.$defs) ? root.$defs : {})
}

export function choiceName(choice: Json): string {
  if (typeof choice === 'boolean') return choice ? 'Yes' : 'No'
  if (choice === null) return 'None'
  return typeof choice === 'string' && choice !== '' ? choice : JSON.stringify(choice)
}

function fieldAt(place: Place, given: Json | undefined, definitions: Schema): Field {
  // A definition is not followed inside itself. A value that is recursive is typed as JSON from there on.
  const unused = { ...definitions }
  const alternatives = alternativesOf(given, unused)
  const others = alternatives.filter(({ type }) => type !== 'null')
  const [first = {}] = alternatives
  const schema = (others.length === 1 && others[0]) || {}
  const initial = place.initial === undefined ? first.default : place.initial
  const choices = alternatives.every((each) => literalsOf(each).length > 0) ? alternatives.flatMap(literalsOf) : []
  const fields = innerFields({ ...place, initial }, schema, unused)
  const kind = choices.length > 0 ? 'choice' : kindOf(schema, fields)
  const numberOr = (bound: Json | undefined): number | undefined => (typeof bound === 'number' ? bound : undefined)
  return {
    ...place,
    kind,
    // The others have null among their values.
    isNullable: others.length < alternatives.length && kind !== 'choice' && kind !== 'json',
    description: typeof first.description === 'string' ? first.description : undefined,
    default: first.default,
    initial,
    choices: kind === 'choices' ? (fields[0]?.choices ?? []) : choices,
    fields,
    bounds: {
      min: numberOr(schema.minimum),
      max: numberOr(schema.maximum),
      step: schema.type === 'integer' ? 1 : 'any',
    },
  }
}

/** The members of a union, each with what is said of the whole. It takes the definitions that it follows out of `unused`. */
function alternativesOf(schema: Json | undefined, unused: Schema): Schema[] {
  const { $ref, anyOf, oneOf, ...own } = isRecord(schema) ? schema : {}
  const members = anyOf ?? oneOf
  if (Array.isArray(own.type) && !own.enum) return own.type.map((type) => ({ ...own, type }))
  const inner = typeof $ref === 'string' ? [take(unused, $ref.replace('#/$defs/', ''))] : members
  if (!Array.isArray(inner)) return [own]
  return inner.flatMap((each) => alternativesOf(each, unused)).map((each) => ({ ...each, ...own }))
}

function take(definitions: Schema, name: string): Json {
  const definition = definitions[name] ?? {}
  definitions[name] = {}
  return definition
}

/** All the values that it allows, if they can be listed. */
function literalsOf({ type, const: only, enum: listed }: Schema): Json[] {
  if (only !== undefined) return [only]
  if (Array.isArray(listed)) return listed
  return type === 'boolean' ? [true, false] : type === 'null' ? [null] : []
}

function innerFields({ path, label, initial }: Place, schema: Schema, definitions: Schema): Field[] {
  const { type, items, prefixItems, properties, required } = schema
  if (type === 'array' && !prefixItems) return [fieldAt({ path, label, isRequired: true }, items, definitions)]
  return Object.entries(isRecord(properties) ? properties : {}).map(([key, inner]) => {
    const place = {
      path: /[^\w$]/.test(key) ? `${path}[${JSON.stringify(key)}]` : `${path}${path && '.'}${key}`,
      label: key,
      isRequired: Array.isArray(required) && required.includes(key),
      initial: isRecord(initial) && Object.hasOwn(initial, key) ? initial[key] : undefined,
    }
    return fieldAt(place, inner, definitions)
  })
}

function kindOf({ type, format, properties, additionalProperties }: Schema, [inner]: Field[]): Field['kind'] {
  if (type === 'string') return format === 'date' || format === 'date-time' ? format : 'text'
  if (type === 'number' || type === 'integer') return 'number'
  if (type !== 'array') return inner || (properties && !additionalProperties) ? 'group' : 'json'
  if (inner?.kind === 'choice' && !inner.choices.includes(true)) return 'choices'
  return inner && !inner.isNullable && ['text', 'number', 'date'].includes(inner.kind) ? 'lines' : 'json'
}
