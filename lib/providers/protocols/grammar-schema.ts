// llama.cpp, and Ollama with it, turns a schema into a grammar. It enforces nearly all of JSON Schema, but a few parts
// make it generate freely and then fail, or crash. Those are left to the caller's validation.
import { isObject } from '../../formats/json.js'
import { isSafeIntegerBound, mapSchemas } from '../../formats/json-schema.js'
import type { JsonSchema } from '../model.js'

/** A length or item bound expands to that many grammar rules, and the number of rules is limited. */
const MAX_REPETITIONS = 1000
const COUNTS = new Set(['minLength', 'maxLength', 'minItems', 'maxItems'])
const ANY_TYPE = ['string', 'number', 'boolean', 'null', 'array', 'object']
const TYPING = ['type', 'enum', 'const', '$ref', 'anyOf', 'oneOf', 'allOf', 'properties']
const ROOT = 'answer_root'

const CLASSES: Record<string, string> = { d: '0-9', w: 'A-Za-z0-9_' }
/** An anchored pattern of literals, plain classes, groups and greedy quantifiers. */
const PLAIN_PATTERN =
  /^\^(?:\[[^\\[\]^"]+\]|\\[$()*+.?[\]^{|}]|\((?!\?)|[*+?](?!\?)|\{\d{1,3}(?:,\d{0,3})?\}(?!\?)|[^\\[\]^$"(*+?{}.])*\$$/

/** The subset of a schema that a grammar-based server can enforce. */
export function grammarSchema(root: JsonSchema): JsonSchema {
  let isRecursive = false
  // Closing the objects of an intersection would leave no value that fits them all.
  const mayClose = !JSON.stringify(root).includes('"allOf":')
  const schema = mapSchemas(root, ({ $schema, pattern, ...node }) => {
    const kept = Object.entries(node).filter(
      ([key, value]) => !isSafeIntegerBound(key, value) && !(COUNTS.has(key) && Number(value) > MAX_REPETITIONS),
    )
    isRecursive ||= node.$ref === '#'
    return {
      ...(mayClose && isObject(node.properties) && { additionalProperties: false }),
      ...Object.fromEntries(kept),
      pattern: typeof pattern === 'string' ? plainPattern(pattern) : undefined,
      // A tuple is closed anyway, and `false` is rejected as a schema.
      ...(node.items === false && { items: undefined }),
      // A reference must be to a definition, and a schema with no type would allow only objects.
      ...(node.$ref === '#' && { $ref: `#/$defs/${ROOT}` }),
      ...(!TYPING.some((key) => key in node) && { type: ANY_TYPE }),
    }
  })
  const { $defs, ...body } = schema
  return isRecursive ? { ...body, $defs: { ...(isObject($defs) && $defs), [ROOT]: body } } : schema
}

/** Rewrites a pattern without `\d`, `\w` and `(?:`. Returns undefined if a grammar still cannot express it. */
function plainPattern(pattern: string): string | undefined {
  const expand = (escape: string, letter: string): string => CLASSES[letter] ?? escape
  const plain = pattern.replace(/\[[^\]]*\]|\\(.)|\(\?:/g, (token, letter?: string) => {
    if (letter !== undefined) return letter in CLASSES ? `[${expand(token, letter)}]` : token
    return token === '(?:' ? '(' : token.replace(/\\(.)/g, expand)
  })
  return PLAIN_PATTERN.test(plain) ? plain : undefined
}
