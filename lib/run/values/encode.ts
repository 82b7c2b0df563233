import { constants } from 'node:buffer'
import { codeOf, StepbookError } from '../../errors.js'
import { sha256 } from '../../formats/digest.js'
import type { Json, JsonObject } from '../../formats/json.js'
import { clip } from '../../formats/phrases.js'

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

/** Encodes a value as JSON, or throws `unstorable` with the path of the part that cannot be. `root` begins the path. */
export function encode(value: unknown, root: string, step?: string): Encoded {
  const encoder = new Encoder(root, step)
  return {
    json: (value instanceof LongList ? encoder.longList(value.items) : encoder.visit(value)).json,
    files: encoder.files,
  }
}

/** A list that is stored however large it is, as long as each of its items could be. It is read back as an array. */
export class LongList {
  constructor(readonly items: readonly unknown[]) {}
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

  /** One that is over the limit is stored as parts, each of which is under it. */
  longList(items: readonly unknown[]): Piece {
    const parts = [emptyList()]
    for (const [index, item] of items.entries()) {
      const piece = this.child(index, item)
      if ((parts.at(-1)?.total ?? 0) + piece.total >= MAX_BYTES) parts.push(emptyList())
      const part = parts.at(-1) ?? emptyList()
      part.json.push(grow(part, index, piece))
    }
    const stored = parts.map((part) => this.spill(part))
    return stored.length === 1 && stored[0]
      ? stored[0]
      : small(
          tag(
            'parts',
            stored.map(({ json }) => json),
          ),
        )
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
    for (const [key, item] of entries) setOwn(json, key, this.add(piece, key, item))
    return this.spill(piece)
  }

  private list(items: readonly unknown[]): Piece {
    this.limit(items.length * 2)
    const piece = emptyList()
    for (let index = 0; index < items.length; index++) piece.json.push(this.add(piece, index, items[index]))
    return this.spill(piece)
  }

  private tagged(type: string, items: readonly unknown[]): Piece {
    const piece = this.list(items)
    return { ...piece, json: tag(type, piece.json), depth: piece.depth + 1 }
  }

  private add(parent: Piece, key: string | number, value: unknown): Json {
    const json = grow(parent, key, this.child(key, value))
    this.limit(parent.total)
    return json
  }

  private child(key: string | number, value: unknown): Piece {
    this.path.push(key)
    const piece = this.visit(value)
    this.path.pop()
    return piece
  }

  private leaf(bytes: number, toJson: () => Json): Piece {
    this.limit(bytes)
    return this.spill({ json: this.fitting(toJson), inline: bytes, total: bytes, depth: 1 })
  }

  /** The innermost large part is what goes to a file, so it is stored once however it is wrapped. */
  private spill(piece: Piece): Piece {
    if (piece.inline <= INLINE_BYTES && piece.depth <= INLINE_DEPTH) return piece
    const text = this.fitting(() => JSON.stringify(piece.json))
    if (Buffer.byteLength(text) > constants.MAX_STRING_LENGTH) throw this.tooLargeAsJson()
    const hash = sha256(text)
    ;(this.files ??= new Map()).set(hash, text)
    return { json: tag('large', hash), inline: 100, total: piece.total, depth: 1 }
  }

  /** Escapes can make a text six times as long, and longer than a string may be. */
  private fitting<Result>(convert: () => Result): Result {
    try {
      return convert()
    } catch (error) {
      throw error instanceof RangeError || codeOf(error) === 'ERR_STRING_TOO_LONG' ? this.tooLargeAsJson() : error
    }
  }

  private tooLargeAsJson(): StepbookError {
    return this.refuse('is larger than 512 MiB as JSON', 'Write it to a file, and pass its path.')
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

function emptyList(): Piece & { json: Json[] } {
  return { json: [], inline: 2, total: 2, depth: 1 }
}

/** Counts a child's size into its parent's, and returns the child's JSON. */
function grow(parent: Piece, key: string | number, { json, inline, total, depth }: Piece): Json {
  const keyBytes = typeof key === 'string' ? key.length + 4 : 1
  parent.inline += inline + keyBytes
  parent.total += total + keyBytes
  parent.depth = Math.max(parent.depth, depth + 1)
  return json
}

function tag(type: string, value: Json): Json {
  return { [TAG]: type, value }
}

function small(json: Json): Piece {
  const bytes = typeof json === 'object' && json !== null ? 40 : typeof json === 'number' ? String(json).length : 4
  return { json, inline: bytes, total: bytes, depth: 0 }
}
