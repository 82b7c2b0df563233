import { inspect, types } from 'node:util'
import { messageOf, StepbookError } from '../../errors.js'
import { isObject } from '../../formats/json.js'
import { maskData } from '../../formats/secrets.js'
import { ModelError } from '../../providers/index.js'
import { encode, setOwn, type Encoded } from './encode.js'

const BUILT_IN = [EvalError, RangeError, ReferenceError, SyntaxError, TypeError, URIError]
/** An error must always be storable, so its texts are cut to this. */
const MOST_CHARACTERS = 10_000_000
const STANDARD_FIELDS = new Set(['name', 'message', 'code', 'stack', 'cause', 'errors'])

/** Turns anything that was thrown into JSON, with secrets masked. Properties that cannot be stored are named in `dropped`. */
export function encodeThrown(thrown: unknown): Encoded {
  return encode(maskData(flatten(thrown, [])), 'error')
}

/** The error that the flow receives, on the first run as on a replay. Only JavaScript's classes and ours are restored. */
export function rebuildThrown(flat: unknown): unknown {
  if (!isObject(flat)) return new Error(String(flat))
  if ('thrown' in flat) return flat.thrown ?? (flat.message === 'undefined' ? undefined : null)

  const { name, message, code, stack, cause, errors, properties } = flat
  const error = blankError(flat.class ?? name, String(message))
  const hide = (key: string, value: unknown): unknown =>
    Object.defineProperty(error, key, { value, writable: true, configurable: true, enumerable: false })
  hide('name', name)
  hide('stack', stack)
  if (cause !== undefined) hide('cause', rebuildThrown(cause))
  if (Array.isArray(errors)) hide('errors', errors.map(rebuildThrown))
  if (code !== undefined) Object.assign(error, { code })
  if (isObject(properties) && isObject(error)) for (const key in properties) setOwn(error, key, properties[key])
  return error
}

/** An error and all that it wraps, by `cause` or as an AggregateError. */
export function unwrap(thrown: unknown): Set<unknown> {
  const found = new Set([thrown])
  for (const each of found) {
    if (isObject(each) && each.cause !== undefined) found.add(each.cause)
    if (each instanceof AggregateError) for (const inner of each.errors) found.add(inner)
  }
  return found
}

function blankError(name: unknown, message: string): Error {
  if (name === 'AggregateError') return new AggregateError([], message)
  if (name === 'ModelError') return new ModelError('', message, { transient: false, billed: true })
  if (name === 'StepbookError') return new StepbookError('', message)
  return new (BUILT_IN.find((type) => type.name === name) ?? Error)(message)
}

function flatten(thrown: unknown, outer: unknown[]): object {
  if (!(thrown instanceof Error || types.isNativeError(thrown))) {
    return {
      name: 'Error',
      message: messageOf(thrown).slice(0, MOST_CHARACTERS),
      thrown: isStorable(thrown) ? (thrown ?? null) : inspect(thrown),
    }
  }
  const chain = [...outer, thrown]
  const nest = (inner: unknown): object | undefined =>
    inner === undefined || chain.includes(inner) || chain.length > 50 ? undefined : flatten(inner, chain)

  const isExtra = (key: string): boolean =>
    !STANDARD_FIELDS.has(key) || (key === 'errors' && !(thrown instanceof AggregateError))
  const extras = Object.entries(thrown).filter(([key]) => isExtra(key))
  const kept = extras.filter(([, value]) => isStorable(value))
  const dropped = extras.filter((entry) => !kept.includes(entry)).map(([key]) => key)
  return {
    name: String(thrown.name),
    class: ownClassOf(thrown),
    message: String(thrown.message).slice(0, MOST_CHARACTERS),
    code: 'code' in thrown && isStorable(thrown.code) ? thrown.code : undefined,
    stack: typeof thrown.stack === 'string' ? thrown.stack.slice(0, MOST_CHARACTERS) : undefined,
    cause: nest(thrown.cause),
    errors: thrown instanceof AggregateError ? thrown.errors.flatMap((inner) => nest(inner) ?? []) : undefined,
    properties: kept.length > 0 ? Object.fromEntries(kept) : undefined,
    dropped: dropped.length > 0 ? dropped : undefined,
  }
}

/** Which of Stepbook's classes an error has, where its name does not say. */
function ownClassOf(error: Error): string | undefined {
  if (!(error instanceof StepbookError)) return undefined
  const name = error instanceof ModelError ? 'ModelError' : 'StepbookError'
  return name === error.name ? undefined : name
}

function isStorable(value: unknown): boolean {
  try {
    encode(value, '')
    return true
  } catch {
    return false
  }
}
