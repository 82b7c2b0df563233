// The form in which the journal keeps a provider's own response, so that a resume can hand it to the SDK again. As it
// comes, a stream is some fifty times the size of its text, and repeats what the record already has in `parts`.
import { brotliCompressSync, brotliDecompressSync, constants } from 'node:zlib'
import { sha256 } from '../../formats/digest.js'
import { isObject, jsonIn } from '../../formats/json.js'
import type { Json } from '../protocols/index.js'
import type { Frame } from '../transport/index.js'

/** The fields in which the protocols stream a text piece by piece. */
const STREAMED = new Set([
  'delta',
  'text',
  'content',
  'thinking',
  'reasoning',
  'reasoning_content',
  'arguments',
  'partial_json',
])
/** These differ from one delta to the next, and mean nothing once the deltas are joined. */
const PER_DELTA = new Set(['sequence_number', 'obfuscation', 'created'])
/** A shorter text costs less than the reference to it. */
const LONG_TEXT = 64
const REFERENCE = /\0([0-9a-f]{12})/g
/** Higher qualities take many times as long. */
const QUALITY = 5

/** Frames as the text of a stream. */
export function streamOf(frames: readonly Frame[]): string {
  return frames
    .map(({ event, data }) => `${event ? `event: ${event}\n` : ''}data: ${data.replaceAll('\n', '\ndata: ')}\n\n`)
    .join('')
}

/** Joins each run of deltas that differ only in their piece of text. */
export function joinDeltas(frames: readonly Frame[]): Frame[] {
  const runs: { frame: Frame; delta?: Delta; isJoined?: true }[] = []
  for (const frame of frames) {
    const [delta, last] = [deltaIn(frame), runs.at(-1)]
    if (!delta || last?.delta?.shape !== delta.shape) runs.push({ frame, delta })
    else {
      for (const [at, place] of last.delta.places.entries())
        place.holder[place.field] = place.text += delta.places[at]?.text ?? ''
      last.isJoined = true
    }
  }
  return runs.map(({ frame, delta, isJoined }) => (isJoined ? { ...frame, data: JSON.stringify(delta?.event) } : frame))
}

/** Compresses a body, in which each long text of `known` first becomes a NUL and the start of its hash. */
export function packBody(body: string, known: unknown): Buffer {
  let text = body
  for (const [hash, spelling] of spellingsIn(known)) text = text.replaceAll(spelling, `\0${hash}`)
  return brotliCompressSync(text, { params: { [constants.BROTLI_PARAM_QUALITY]: QUALITY } })
}

/** The body again, given the same `known`. */
export function unpackBody(packed: Uint8Array, known: unknown): string {
  const spellings = new Map(spellingsIn(known))
  return brotliDecompressSync(packed)
    .toString()
    .replace(REFERENCE, (match, hash: string) => spellings.get(hash) ?? match)
}

interface Delta {
  event: Json
  /** The event without its texts. */
  shape: string
  places: { holder: Json; field: string; text: string }[]
}

function deltaIn({ data }: Frame): Delta | undefined {
  const event = jsonIn(data)
  if (!isObject(event) || !(Array.isArray(event.choices) || /delta$/.test(String(event.type)))) return undefined
  const places: Delta['places'] = []
  let opensCall = false
  const shape = JSON.stringify(event, function (this: Json, field, value: unknown) {
    opensCall ||= field === 'name' && Boolean(value)
    if (PER_DELTA.has(field)) return undefined
    if (typeof value !== 'string' || !STREAMED.has(field)) return value
    places.push({ holder: this, field, text: value })
    return ''
  })
  return opensCall || places.length === 0 ? undefined : { event, shape, places }
}

/** Each long text in a value, by hash: as JSON spells it, and as JSON inside JSON does, which is how arguments come. */
function spellingsIn(known: unknown): [string, string][] {
  const escaped = (text: string): string => JSON.stringify(text).slice(1, -1)
  const textsIn = (value: unknown): string[] => {
    if (typeof value === 'string') return value.length >= LONG_TEXT ? [escaped(value), escaped(escaped(value))] : []
    return typeof value === 'object' && value !== null ? Object.values(value).flatMap(textsIn) : []
  }
  return [...new Set(textsIn(known))].map((spelling) => [sha256(spelling).slice(0, 12), spelling])
}
