import { isObject, jsonIn } from '../formats/json.js'
import { ModelError } from './model.js'
import type { Json, Warning } from './protocols/index.js'

// Names are compared in lower case and without punctuation, so each entry covers all of its spellings.
const SETS_CAP = /^(max\w*(tokens?|length|len)\w*|n(um)?predict)$/
const MULTIPLIES = new Set([
  'n',
  'ncmpl',
  'bestof',
  'candidatecount',
  'numgenerations',
  'numreturnsequences',
  'usebeamsearch',
])
const RESERVED = new Set([
  ...['model', 'models', 'fallbacks', 'preset'],
  ...['messages', 'input', 'contents', 'prompt', 'system', 'instructions', 'systeminstruction'],
  ...['previousresponseid', 'conversation'],
  ...['tools', 'functions', 'mcpservers'],
  ...['stream', 'streamoptions', 'background'],
])
/** Servers hoist the contents of these fields to the top level of the request. */
const WRAPPERS = new Set(['extrabody', 'options', 'google', 'generationconfig'])
export const AFFECTS_PRICE = [
  'service_tier',
  'speed',
  'inference_geo',
  'cache_control',
  'web_search_options',
  'plugins',
]

/**
 * Deep-merges the user's fields into a request body; null removes a field. Throws if a field could make the call exceed
 * its reservation, or differ from the request that the journal records.
 */
export function withProviderFields(
  body: Json,
  given: Json | undefined,
  cap: number,
): { body: Json; warnings: Warning[] } {
  // What is checked must be what is sent, whatever `toJSON` methods it has.
  const fields = given && jsonIn(JSON.stringify(given))
  if (!isObject(fields)) return { body, warnings: [] }
  check(fields, [], cap)
  const warnings = AFFECTS_PRICE.filter((key) => fields[key]).map((key) => ({
    code: 'price_may_differ',
    message: `providerFields.${key} can change what a call costs. Set the envelope's "prices" to match it.`,
  }))
  return { body: merge(body, fields), warnings }
}

function check(fields: Json, path: string[], cap: number): void {
  const atTop = path.every((key) => WRAPPERS.has(normalizeKey(key)))
  for (const [key, value] of Object.entries(fields)) {
    const here = [...path, key]
    const effect = effectOfField(key)
    // OpenRouter's reasoning budget is part of the output cap, although it is also named `max_tokens`.
    const isShare = here.join('.') === 'reasoning.max_tokens' && typeof value === 'number' && value < cap
    if (effect === 'cap' && !isShare) refuse(here, 'would change the output cap. Use maxOutputTokens instead')
    if (effect === 'multiplies') refuse(here, 'would multiply the output. Make one call for each reply instead')
    if (atTop && RESERVED.has(normalizeKey(key)))
      refuse(here, 'would replace the model, the messages, the tools or streaming. Remove it')
    // The keys under a JSON Schema's `properties` are the user's own field names.
    if (key === 'properties') continue
    for (const inner of [value].flat()) if (isObject(inner)) check(inner, here, cap)
  }
}

/** Whether a field of a request sets its output cap, or asks for more than one reply. */
export function effectOfField(key: string): 'cap' | 'multiplies' | undefined {
  const name = normalizeKey(key)
  return SETS_CAP.test(name) ? 'cap' : MULTIPLIES.has(name) ? 'multiplies' : undefined
}

function normalizeKey(key: string): string {
  return key.toLowerCase().replace(/[^a-z0-9]/g, '')
}

function refuse(path: string[], why: string): never {
  throw new ModelError('bad_provider_field', `providerFields.${path.join('.')} ${why}.`, {
    transient: false,
    billed: false,
  })
}

function merge(base: Json, extra: Json): Json {
  const merged = new Map(Object.entries(base))
  for (const [key, value] of Object.entries(extra)) {
    const old = merged.get(key)
    // An object with a different `type` replaces the old one, whose fields would be invalid in it.
    const extendsOld = isObject(old) && isObject(value) && (value.type === undefined || value.type === old.type)
    if (value === null) merged.delete(key)
    else merged.set(key, extendsOld ? merge(old, value) : value)
  }
  return Object.fromEntries(merged)
}
