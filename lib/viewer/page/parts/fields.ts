// A JSON Schema as the fields of a form, and what was filled in as a value.
import { messageOf } from '../../../errors.js'
import type { Json } from '../../api-types.js'
import { isRecord } from '../labels.js'

export interface Field {
  /** Its name in the form. */
  name: string
  label: string
  kind: 'text' | 'number' | 'choice' | 'group' | 'json'
  isRequired: boolean
  description?: string
  initial?: Json
  choices: Json[]
  fields: Field[]
  bounds: { min?: number; max?: number; step: 1 | 'any' }
}

export function fieldOf(schema: Json | undefined, label: string, isRequired: boolean, name = 'value'): Field {
  const { type, properties, required, description, minimum, maximum, ...rest } = isRecord(schema) ? schema : {}
  const choices = type === 'boolean' ? [true, false] : Array.isArray(rest.enum) ? rest.enum : []
  const fields = Object.entries(isRecord(properties) ? properties : {}).map(([key, inner], index) =>
    fieldOf(inner, key, isRequired && Array.isArray(required) && required.includes(key), `${name}.${index}`),
  )
  const plain = type === 'string' ? 'text' : type === 'number' || type === 'integer' ? 'number' : 'json'
  const numberOr = (bound: Json | undefined): number | undefined => (typeof bound === 'number' ? bound : undefined)
  return {
    name,
    label,
    kind: choices.length > 0 ? 'choice' : fields.length > 0 && rest.default === undefined ? 'group' : plain,
    isRequired,
    description: typeof description === 'string' ? description : undefined,
    initial: rest.default,
    choices,
    fields,
    bounds: { min: numberOr(minimum), max: numberOr(maximum), step: type === 'integer' ? 1 : 'any' },
  }
}

/** A field that is left empty is left out, so that its default holds. The run checks the value against its schema. */
export function valueOf(field: Field, form: FormData): Json | undefined {
  if (field.kind === 'group') {
    const entries = field.fields.flatMap((inner) => {
      const value = valueOf(inner, form)
      return value === undefined ? [] : [[inner.label, value] as const]
    })
    return entries.length > 0 || field.isRequired ? Object.fromEntries(entries) : undefined
  }
  const text = textIn(form, field.name)
  if (field.kind === 'text') return text === '' && !field.isRequired ? undefined : text
  if (text.trim() === '') return undefined
  if (field.kind === 'number') return Number(text)
  try {
    return JSON.parse(text) as Json
  } catch (error) {
    throw new Error(`"${field.label}" is not JSON: ${messageOf(error)}`, { cause: error })
  }
}

export function textIn(form: FormData, name: string): string {
  const entry = form.get(name)
  return typeof entry === 'string' ? entry : ''
}

export function choiceName(choice: Json): string {
  if (typeof choice === 'boolean') return choice ? 'Yes' : 'No'
  return typeof choice === 'string' ? choice : JSON.stringify(choice)
}
