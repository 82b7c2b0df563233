// Users' schemas may be of any library. Each becomes a zod 4 schema here, and the rest of the code knows no other.
import { z } from 'zod'
import { zodToJsonSchema } from '../inlined/zod-to-json-schema.js'
import { isObject } from './json.js'

type JsonSchema = z.core.JSONSchema.BaseSchema

interface Issue {
  readonly message: string
  readonly path?: readonly (PropertyKey | { readonly key: PropertyKey })[] | undefined
}

type Validation<Output> =
  { readonly value: Output; readonly issues?: undefined } | { readonly issues: readonly Issue[] }

/** A Standard Schema, as zod 3.24 and later, ArkType and Valibot make them. */
interface StandardSchema<Output = unknown> {
  readonly '~standard': {
    readonly vendor: string
    readonly validate: (value: unknown) => Validation<Output> | Promise<Validation<Output>>
    readonly types?: { readonly output: Output } | undefined
  }
}

/** A schema of zod 3 or 4, or a Standard Schema that can give a JSON Schema. */
export type Schema<Output = unknown> = z.core.$ZodType<Output> | StandardSchema<Output> | Zod3<Output>

interface Zod3<Output> {
  readonly _def: object
  readonly _output: Output
  safeParseAsync(
    value: unknown,
  ): Promise<{ success: true; data: Output } | { success: false; error: { issues: Issue[] } }>
}

/** For each adapter: the schema that it stands for. */
const originals = new WeakMap<z.core.$ZodType, StandardSchema | Zod3<unknown>>()

const leavingNullsOut = new WeakSet<object>()

export function isSchema(value: unknown): value is Schema {
  if (!isObject(value) && typeof value !== 'function') return false
  // A JSON Schema that zod has made has a `~standard` too, which is not enumerable.
  const isJson = Object.getOwnPropertyDescriptor(value, '~standard')?.enumerable === false && !('_def' in value)
  return '_zod' in value || isZod3(value) || ('~standard' in value && !isJson)
}

/** The schema itself if it is zod 4's, and otherwise one that leaves all checking to it. */
export function toZod<Output>(schema: Schema<Output>): z.core.$ZodType<Output> {
  if ('_zod' in schema) return schema
  const adapter = z.unknown().transform((value, context) => {
    const take = (result: Validation<Output>): Output => {
      if (!result.issues) return result.value
      for (const { message, path = [] } of result.issues) {
        context.addIssue({
          code: 'custom',
          message,
          path: path.map((each) => (typeof each === 'object' ? each.key : each)),
        })
      }
      return z.NEVER
    }
    const result = validateBy(schema, value)
    return result instanceof Promise ? result.then(take) : take(result)
  })
  originals.set(adapter, schema)
  return adapter
}

/** A schema whose shape tells how to read text that a person has typed. An adapter has no shape of its own. */
export function shapeOf(schema: z.core.$ZodType): z.core.$ZodType {
  try {
    return originals.has(schema) ? fromJsonSchema(toJsonSchema(schema)) : schema
  } catch {
    // It still checks a value. Text is then read as it is where there is no schema.
    return schema
  }
}

/** Converts to JSON Schema, for a model, a journal or a form. `override` is called for each subschema of a zod 4 schema. */
export function toJsonSchema(schema: z.core.$ZodType, override?: z.core.ToJSONSchemaParams['override']): JsonSchema {
  const original = originals.get(schema)
  const { $schema, ...rest } = original
    ? jsonSchemaOf(original)
    : z.toJSONSchema(schema, { io: 'input', unrepresentable: 'any', override })
  return rest
}

/** Marks a JSON Schema whose validator is to add no `null`. Python's servers give that default to any optional field. */
export function ignoringNullDefaults<Json extends object>(schema: Json): Json {
  leavingNullsOut.add(schema)
  return schema
}

/** A validator for a JSON Schema. Its patterns know Unicode's classes. */
export function fromJsonSchema(schema: object): z.ZodType {
  const validator = z.fromJSONSchema((leavingNullsOut.has(schema) ? withoutNullDefaults(schema) : schema) as JsonSchema)
  if (!/\\\\[pPu]\{/.test(JSON.stringify(schema))) return validator
  // zod compiles patterns without the `u` flag. This is its one public way to visit every part of a schema.
  toJsonSchema(validator, ({ zodSchema }) => {
    for (const { _zod: check } of zodSchema._zod.def.checks ?? []) {
      const def = check.def as { pattern?: RegExp }
      if (def.pattern && /\\[pPu]\{/.test(def.pattern.source)) def.pattern = new RegExp(def.pattern.source, 'u')
    }
  })
  return validator
}

function withoutNullDefaults(schema: unknown): unknown {
  if (Array.isArray(schema)) return schema.map(withoutNullDefaults)
  if (!isObject(schema)) return schema
  const isData = (key: string): boolean => ['const', 'enum', 'default'].includes(key) && !isObject(schema[key])
  const kept = Object.entries(schema).filter(([key, value]) => key !== 'default' || value !== null)
  return Object.fromEntries(kept.map(([key, value]) => [key, isData(key) ? value : withoutNullDefaults(value)]))
}

function isZod3(schema: object): schema is Zod3<unknown> {
  return '_def' in schema && 'safeParseAsync' in schema
}

function validateBy<Output>(
  schema: StandardSchema<Output> | Zod3<Output>,
  value: unknown,
): Validation<Output> | Promise<Validation<Output>> {
  if ('~standard' in schema) return schema['~standard'].validate(value)
  return schema.safeParseAsync(value).then((parsed) => (parsed.success ? { value: parsed.data } : parsed.error))
}

function jsonSchemaOf(schema: StandardSchema | Zod3<unknown>): JsonSchema {
  if (isZod3(schema)) {
    return withDefs(zodToJsonSchema(schema as never, { $refStrategy: 'root', removeAdditionalStrategy: 'strict' }))
  }
  const { vendor, jsonSchema } = schema['~standard'] as {
    vendor: string
    jsonSchema?: { input(options: object): JsonSchema }
  }
  // Valibot would refuse a schema with a check that JSON Schema cannot express. zod leaves such a check out.
  const libraryOptions = vendor === 'valibot' ? { errorMode: 'ignore' } : undefined
  if (jsonSchema) return jsonSchema.input({ target: 'draft-2020-12', libraryOptions })
  const advice =
    vendor === 'valibot' ? ' Wrap it in toStandardJsonSchema() from @valibot/to-json-schema' : ' Upgrade it'
  throw new Error(`this schema of ${vendor} cannot give a JSON Schema.${advice}`)
}

/** A part that is used twice refers to its first place. Validators and providers follow only references into `$defs`. */
function withDefs(schema: object): JsonSchema {
  const pointers: string[] = []
  const redirect = (key: string, value: unknown): unknown => {
    if (key !== '$ref' || typeof value !== 'string' || value === '#') return value
    if (!pointers.includes(value)) pointers.push(value)
    return `#/$defs/shared${pointers.indexOf(value)}`
  }
  const copyOf = (part: unknown): JsonSchema => JSON.parse(JSON.stringify(part, redirect)) as JsonSchema
  const root = copyOf(schema)
  for (const [at, pointer] of pointers.entries()) {
    const keys = pointer.split('/').slice(1)
    const part = keys.reduce<unknown>((parent, key) => Reflect.get(parent as object, key), schema)
    root.$defs = { ...root.$defs, [`shared${at}`]: copyOf(part) }
  }
  return root
}
