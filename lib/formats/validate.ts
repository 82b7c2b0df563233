import { inspect } from 'node:util'
import { z } from 'zod'
import { Refusal } from '../errors.js'
import { clip, unknownKey } from './phrases.js'

/** Validates handwritten settings. The error has the location and the fix of each mistake. */
export function validate<Schema extends z.ZodType>(
  schema: Schema,
  value: unknown,
  { code, placeOf }: { code: string; placeOf: (path: readonly PropertyKey[]) => string },
): z.output<Schema> {
  const parsed = schema.safeParse(value, { reportInput: true })
  if (parsed.success) return parsed.data

  // An unknown key comes first, since it is often a misspelling of the key that is reported missing.
  const unknown = parsed.error.issues.flatMap((issue) => {
    if (issue.code !== 'unrecognized_keys') return []
    const known = keysAt(schema, issue.path)
    return issue.keys.map((key) => `${placeOf([...issue.path, key])}: ${unknownKey(key, known)}`)
  })
  const wrong = parsed.error.issues
    .filter((issue) => issue.code !== 'unrecognized_keys')
    .map((issue) => `${placeOf(issue.path)}: ${describe(issue)}`)
  throw new Refusal(code, [...new Set([...unknown, ...wrong])].join('\n'))
}

function describe({ path, input, message }: z.core.$ZodIssue): string {
  const name = path.length > 0 ? `"${z.core.toDotPath(path)}"` : 'the value'
  if (input === undefined) return `${name} is missing. Add it: ${message}.`
  const shown = typeof input === 'string' ? JSON.stringify(input) : inspect(input, { breakLength: Infinity })
  const quotedNumber = typeof input === 'string' && /^[\d.]+$/.test(input) ? ' Remove the quotes.' : ''
  return `${name} is ${clip(shown, 60)}: ${message}.${quotedNumber}`
}

function keysAt(schema: z.core.$ZodType | undefined, path: readonly PropertyKey[]): string[] {
  const [key, ...rest] = path
  if (schema instanceof z.ZodOptional) return keysAt(schema.unwrap(), path)
  if (schema instanceof z.ZodRecord) return keysAt(schema.valueType, rest)
  if (schema instanceof z.ZodArray) return keysAt(schema.element, rest)
  if (!(schema instanceof z.ZodObject)) return []
  const shape: z.core.$ZodShape = schema.shape
  return key === undefined ? Object.keys(shape) : keysAt(shape[String(key)], rest)
}
