import { isObject } from '../../formats/json.js'
import { isSafeIntegerBound, mergedObject } from '../../formats/json-schema.js'
import type { Endpoint } from '../endpoint.js'
import type { JsonSchema } from '../model.js'
import type { Json } from './json.js'
import type { Prompt } from './protocol.js'

/** The limits of a provider's constrained decoding, counted over a whole schema. */
export interface SchemaLimits {
  optionalProperties: number
  unions: number
  depth: number
}

/** OpenAI's strict mode, which the compatible servers follow. */
export const OPENAI_LIMITS: SchemaLimits = { optionalProperties: 0, unions: Infinity, depth: 10 }

const KEPT = new Set(['type', 'enum', 'const', 'title', 'description', 'required'])
const DROPPED = new Set(['$schema', '$id', '$comment', 'additionalProperties'])
// Some provider rejects each of these, so they move to the description. The caller's validation enforces them.
const DESCRIBED = new Set([
  ...['minimum', 'maximum', 'exclusiveMinimum', 'exclusiveMaximum', 'multipleOf'],
  ...['minLength', 'maxLength', 'pattern', 'format', 'minItems', 'maxItems', 'uniqueItems'],
  ...['default', 'examples', 'readOnly', 'deprecated'],
])

/**
 * A tool's input schema with the root that every provider demands: an object with properties. A union there becomes one
 * object with the properties of all its branches, and the branches go into its description.
 */
export function toolSchema({ $schema, ...schema }: JsonSchema): JsonSchema {
  const { anyOf, oneOf, allOf, $ref, additionalProperties, ...rest } = schema
  if (!(anyOf ?? oneOf ?? allOf ?? $ref)) return { type: 'object', properties: {}, ...schema }
  const branches = anyOf ?? oneOf
  const description = branches ? withNotes(rest, [`must fit one of: ${JSON.stringify(branches)}`]) : rest.description
  return { ...rest, type: 'object', ...mergedObject(schema, schema), description }
}

/**
 * The system prompt and the schema to enforce, for a protocol that can enforce one alongside tools. The vendor's own
 * servers show the model that schema. Other servers may ignore it, so for them it always goes in the prompt.
 */
export function answerFormat(
  { system, outputSchema, mayEnforceSchema }: Prompt,
  { baseUrl, vendor }: Endpoint,
  limits: SchemaLimits,
): { system?: string; schema?: JsonSchema } {
  if (!outputSchema) return { system }
  const schema = mayEnforceSchema ? strictSchema(outputSchema, limits) : undefined
  return { schema, system: schema && baseUrl === vendor.baseUrl ? system : withSchemaInstruction(system, outputSchema) }
}

/** A system prompt that also asks for an answer that fits a schema. */
export function withSchemaInstruction(system: string | undefined, { $schema, ...schema }: JsonSchema): string {
  const instruction =
    'Your final answer must be one JSON value that fits this JSON Schema, with no code fence and no other text:\n' +
    JSON.stringify(schema, (key, value: unknown) => (isSafeIntegerBound(key, value) ? undefined : value))
  return system ? `${system}\n\n${instruction}` : instruction
}

/**
 * Converts a schema to the subset that constrained decoding accepts. Returns undefined if that would rule out a valid
 * answer's shape.
 */
export function strictSchema(root: JsonSchema, limits: SchemaLimits): JsonSchema | undefined {
  let fits = root.type === 'object'
  let optionalProperties = 0
  let unions = 0

  function convert(node: unknown, depth: number): Json {
    if (!isObject(node) || !isClosed(node) || depth > limits.depth) {
      fits = false
      return {}
    }
    const strict: Json = {}
    const notes: string[] = []
    const child = (schema: unknown): Json => convert(schema, depth + 1)
    for (const [key, value] of Object.entries(node)) {
      if (KEPT.has(key)) strict[key] = value
      else if (DROPPED.has(key) || isSafeIntegerBound(key, value)) continue
      else if (DESCRIBED.has(key)) notes.push(`${key}: ${JSON.stringify(value)}`)
      else if (key === 'items') strict.items = child(value)
      else if ((key === 'anyOf' || key === 'oneOf') && Array.isArray(value)) strict.anyOf = value.map(child)
      else if (key === 'properties' && isObject(value)) {
        const required = Array.isArray(node.required) ? node.required : []
        optionalProperties += Object.keys(value).filter((name) => !required.includes(name)).length
        const properties = Object.fromEntries(Object.entries(value).map(([name, schema]) => [name, child(schema)]))
        Object.assign(strict, { properties, required, additionalProperties: false })
      } else fits = false
    }
    if (strict.anyOf || Array.isArray(strict.type)) unions++
    if (notes.length > 0) strict.description = withNotes(node, notes)
    return strict
  }

  const schema = convert(root, 1)
  return fits && optionalProperties <= limits.optionalProperties && unions <= limits.unions ? schema : undefined
}

/** Whether a node fully specifies what it may contain. A record, or a value of any type, does not. */
function isClosed(node: Json): boolean {
  const types = [node.type].flat()
  if (types.includes('object')) return isObject(node.properties) && !node.additionalProperties
  if (types.includes('array')) return isObject(node.items)
  return 'type' in node || 'anyOf' in node || 'oneOf' in node
}

function withNotes({ description }: Json, notes: string[]): string {
  return `${typeof description === 'string' ? `${description} ` : ''}(${notes.join(', ')})`
}
