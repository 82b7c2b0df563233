import { StepbookError } from '../errors.js'
import { sha256 } from '../formats/digest.js'
import type { Json, JsonObject } from '../formats/json.js'
import { clip } from '../formats/phrases.js'

/** The key that marks a value which is not plain JSON. */
export const TAG = '$stepbook'

const MAX_BYTES = 256 * 1024 * 1024
const MAX_DEPTH = 1000
/** Anything larger goes to a file, and so does anything deeper, since jq 1.6 gives up at 128 nested objects. */
const INLINE_BYTES = 256 * 1024
const INLINE_DEPTH = 100
/** A part this large is encoded once, however often it is shared, so that a value that explodes is refused quickly. */
const SHARED_BYTES = 1024

/** A value as the journal holds it, with the text of the files that it names, by hash. */
export interface Encoded {
  json: Json
  files?: Map<string, string>
}

/** Turns a value into JSON, or throws `unstorable` with the path of the part that cannot be. `root` begins the path. */
export function encode(value: unknown, root: string, step?: string): Encoded {
  const encoder = new Encoder(root, step)
  return { json: encoder.visit(value).json, files: encoder.files }
}

interface Piece {
  json: Json
  /** Roughly what it takes in the line, and what it takes with its files. */
  inline: number
  total: number
  depth: number
}

class Encoder {
  files: Map<string, string> | undefined
  private shared: Map<object, Piece> | undefined
  private readonly ancestors = new Set<object>()
  private readonly path: (string | number)[] = []

  constructor(
    private readonly root: string,
    private readonly step: string | undefined,
  ) {}

  visit(value: unknown): Piece {
    switch (typeof value) {
      case 'string':
        return this.leaf(Buffer.byteLength(value), () =>
          value.isWellFormed() ? value : tag('string', Buffer.from(value, 'utf16le').toString('base64')),
        )
      case 'number':
        if (Object.is(value, -0)) return small(tag('number', '-0'))
        return small(Number.isFinite(value) ? value : tag('number', String(value)))
      case 'boolean':
        return small(value)
      case 'undefined':
        return small(tag('undefined', null))
      case 'bigint':
        return small(tag('bigint', String(value)))
      case 'object':
        return value === null ? small(null) : (this.shared?.get(value) ?? this.enter(value))
      default:
        throw this.refuse(`is a ${typeof value}`)
    }
  }

  private enter(value: object): Piece {
    if (this.ancestors.has(value)) throw this.refuse('contains itself')
    if (this.ancestors.size >= MAX_DEPTH) throw this.refuse(`is nested more than ${MAX_DEPTH} levels deep`)
    this.ancestors.add(value)
    const piece = this.object(value)
    this.ancestors.delete(value)
    if (piece.total > SHARED_BYTES) (this.shared ??= new Map()).set(value, piece)
    return piece
  }

  private object(value: object): Piece {
    const prototype: unknown = Object.getPrototypeOf(value)
    if (prototype === Object.prototype || prototype === null) return this.plain(value)
    if (Array.isArray(value) && prototype === Array.prototype) return this.list(value)
    if (value instanceof Date && prototype === Date.prototype) return small(tag('date', value.toJSON()))
    if (value instanceof Map && prototype === Map.prototype) return this.tagged('map', [...value])
    if (value instanceof Set && prototype === Set.prototype) return this.tagged('set', [...value])
    if (value instanceof Uint8Array) {
      const bytes = Buffer.from(value.buffer, value.byteOffset, value.length)
      return this.leaf(bytes.length, () => tag(Buffer.isBuffer(value) ? 'buffer' : 'bytes', bytes.toString('base64')))
    }
    if (value instanceof Promise) throw this.refuse('is a Promise', 'Await it first.')
    // A plain object or array from another realm, as in a test runner's sandbox, has a prototype of its own. So has the
    // result of many a query-string parser, which has no constructor at all.
    const name = typeof value.constructor === 'function' ? value.constructor.name : 'Object'
    if (name === 'Object' && Object.getPrototypeOf(prototype) === null) return this.plain(value)
    if (name === 'Array' && Array.isArray(value)) return this.list(value)
    throw this.refuse(`is an instance of ${name || 'a class'}, and class instances do not survive`)
  }

  private plain(value: object): Piece {
    if (Object.getOwnPropertySymbols(value).some((key) => Object.prototype.propertyIsEnumerable.call(value, key))) {
      throw this.refuse('has a symbol as a key')
    }
    const entries: [string, unknown][] = Object.entries(value).filter(([, item]) => item !== undefined)
    if (entries.some(([key]) => key === TAG || !key.isWellFormed())) return this.tagged('object', entries)

    const json: JsonObject = {}
    const piece = { json, inline: 2, total: 2, depth: 1 }
    for (const [key, item] of entries) setOwn(json, key, this.child(piece, key, item))
    return this.spill(piece)
  }

  private list(items: readonly unknown[]): Piece {
    this.limit(items.length * 2)
    const json: Json[] = []
    const piece = { json, inline: 2, total: 2, depth: 1 }
    for (let index = 0; index < items.length; index++) json.push(this.child(piece, index, items[index]))
    return this.spill(piece)
  }

  private tagged(type: string, items: readonly unknown[]): Piece {
    const piece = this.list(items)
    return { ...piece, json: tag(type, piece.json), depth: piece.depth + 1 }
  }

  private child(parent: Piece, key: string | number, value: unknown): Json {
    this.path.push(key)
    const { json, inline, total, depth } = this.visit(value)
    this.path.pop()
    const keyBytes = typeof key === 'string' ? key.length + 4 : 1
    parent.inline += inline + keyBytes
    parent.total += total + keyBytes
    parent.depth = Math.max(parent.depth, depth + 1)
    this.limit(parent.total)
    return json
  }

  private leaf(bytes: number, toJson: () => Json): Piece {
    this.limit(bytes)
    return this.spill({ json: toJson(), inline: bytes, total: bytes, depth: 1 })
  }

  /** The innermost large part is what goes to a file, so it is stored once however it is wrapped. */
  private spill(piece: Piece): Piece {
    if (piece.inline <= INLINE_BYTES && piece.depth <= INLINE_DEPTH) return piece
    const text = JSON.stringify(piece.json)
    const hash = sha256(text)
    ;(this.files ??= new Map()).set(hash, text)
    return { json: tag('large', hash), inline: 100, total: piece.total, depth: 1 }
  }

  private limit(bytes: number): void {
    if (bytes > MAX_BYTES) throw this.refuse('is larger than 256 MiB', 'Write it to a file, and pass its path.')
  }

  private refuse(what: string, advice = 'Use plain data, Date, BigInt, bytes, Map or Set.'): StepbookError {
    const path = this.path.map((key) => (/^[a-z_$][\w$]*$/i.test(String(key)) ? `.${key}` : `[${JSON.stringify(key)}]`))
    const where = `${this.step === undefined ? '' : `step ${this.step}: `}${this.root}${clip(path.join(''), 200)}`
    return new StepbookError('unstorable', `${where} ${what}, so it cannot be stored. ${advice}`)
  }
}

/** Sets a property as data, even one named `__proto__`. */
export function setOwn<Value>(target: Record<string, Value>, key: string, value: Value): void {
  if (key !== '__proto__') target[key] = value
  else Object.defineProperty(target, key, { value, enumerable: true, writable: true, configurable: true })
}

function tag(type: string, value: Json): Json {
  return { [TAG]: type, value }
}

function small(json: Json): Piece {
  const bytes = typeof json === 'object' && json !== null ? 40 : typeof json === 'number' ? String(json).length : 4
  return { json, inline: bytes, total: bytes, depth: 0 }
}
