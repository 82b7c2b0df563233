import { isObject } from './json.js'

type Schema = Record<string, unknown>

const SCHEMA_KEYWORDS = new Set(['items', 'prefixItems', 'additionalProperties', 'anyOf', 'oneOf', 'allOf'])
const SCHEMA_MAP_KEYWORDS = new Set(['properties', '$defs', 'definitions'])

/** A copy of a JSON Schema, with `change` applied to it and to each subschema. */
export function mapSchemas(schema: Schema, change: (node: Schema) => Schema): Schema {
  const map = (value: unknown): unknown =>
    Array.isArray(value) ? value.map(map) : isObject(value) ? mapSchemas(value, change) : value
  const entries = Object.entries(schema).map(([key, value]): [string, unknown] => {
    if (!SCHEMA_MAP_KEYWORDS.has(key) || !isObject(value)) return [key, SCHEMA_KEYWORDS.has(key) ? map(value) : value]
    return [key, Object.fromEntries(Object.entries(value).map(([name, inner]) => [name, map(inner)]))]
  })
  return change(Object.fromEntries(entries))
}

/**
 * The plain schemas of which a value must fit at least one, with references followed and unions taken apart. Where a
 * value must fit several at once, they are joined loosely: a branch may allow more than the schema does, never less.
 */
export function branchesOf(schema: unknown, root: Schema, followed: readonly string[] = []): Schema[] {
  if (!isObject(schema)) return schema === false ? [] : [{}]
  const { $ref, anyOf, oneOf, allOf, ...own } = schema
  const inner = (each: unknown): Schema[] => branchesOf(each, root, followed)
  const constraints = [
    ...[anyOf, oneOf].filter(Array.isArray).map((union) => union.flatMap(inner)),
    ...(Array.isArray(allOf) ? allOf.map(inner) : []),
  ]
  if (typeof $ref === 'string' && !followed.includes($ref)) {
    constraints.push(branchesOf(resolve($ref, root), root, [...followed, $ref]))
  }
  return constraints.reduce((all, choices) => all.flatMap((a) => choices.map((b) => joined(a, b))), [own])
}

/** The properties that any object branch of a schema has, and those of them that every such branch requires. */
export function mergedObject(schema: unknown, root: Schema): { properties: Schema; required: string[] } {
  const branches = branchesOf(schema, root).filter(({ type = 'object' }) => [type].flat().includes('object'))
  const choices = new Map<string, Map<string, unknown>>()
  for (const [name, property] of branches.flatMap((branch) => Object.entries(propertiesOf(branch)))) {
    choices.set(name, (choices.get(name) ?? new Map<string, unknown>()).set(JSON.stringify(property), property))
  }
  const properties = [...choices].map(([name, distinct]): [string, unknown] => {
    const anyOf = [...distinct.values()]
    return [name, anyOf.length === 1 ? anyOf[0] : { anyOf }]
  })
  return {
    properties: Object.fromEntries(properties),
    required: [...choices.keys()].filter((name) => branches.every((branch) => requiredBy(branch).includes(name))),
  }
}

/** zod puts these on every integer, and they tell a model nothing. */
export function isSafeIntegerBound(key: string, value: unknown): boolean {
  return (
    (key === 'minimum' && value === Number.MIN_SAFE_INTEGER) || (key === 'maximum' && value === Number.MAX_SAFE_INTEGER)
  )
}

function joined(a: Schema, b: Schema): Schema {
  const properties = { ...propertiesOf(a), ...propertiesOf(b) }
  return { ...a, ...b, properties, required: [...requiredBy(a), ...requiredBy(b)] }
}

function propertiesOf({ properties }: Schema): Schema {
  return isObject(properties) ? properties : {}
}

function requiredBy({ required }: Schema): unknown[] {
  return Array.isArray(required) ? required : []
}

/** What a reference within the same document points to. */
function resolve(reference: string, root: Schema): unknown {
  const [document, ...keys] = reference.split('/')
  if (document !== '#') return undefined
  const unescaped = keys.map((key) => key.replaceAll('~1', '/').replaceAll('~0', '~'))
  return unescaped.reduce<unknown>((node, key) => (isObject(node) ? node[key] : undefined), root)
}
