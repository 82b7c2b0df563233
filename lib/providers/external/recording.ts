// The form in which the journal keeps a provider's own response, so that a resume can hand it to the SDK again. As it
// comes, a stream is some fifty times the size of its text, and repeats what the record and the request already have.
// Those parts are replaced by marks that begin with a NUL, which JSON never holds, and the rest is compressed.
import { brotliCompressSync, brotliDecompressSync, constants } from 'node:zlib'
import { sha256 } from '../../formats/digest.js'
import { isObject, jsonIn } from '../../formats/json.js'
import type { Part } from '../model.js'
import type { Json } from '../protocols/index.js'
import type { Frame } from '../transport/index.js'
import type { ExternalRequest } from './request.js'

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
/** These differ from one delta to the next, and no SDK puts them in its result. */
const PER_DELTA = new Set(['sequence_number', 'obfuscation', 'created'])
/** A shorter text costs less than the reference to it. */
const LONG_TEXT = 64
const TEXT_MARK = /\0([0-9a-f]{12})/g
/** Stands for the request's tools, which every Responses reply echoes. */
const TOOLS_MARK = '\0tools'
/** Begins two lines: the lengths of the pieces in each text of some joined deltas, and the event that has those texts. */
const SPLIT_MARK = '\0split '
/** Higher qualities take many times as long. */
const QUALITY = 5

/** Frames as the text of a stream. */
export function streamOf(frames: readonly Frame[]): string {
  return frames
    .map(({ event, data }) => `${event ? `event: ${event}\n` : ''}data: ${data.replaceAll('\n', '\ndata: ')}\n\n`)
    .join('')
}

/** Packs a response, given as its frames or as one body. */
export function packBody(body: readonly Frame[] | string, parts: readonly Part[], request: ExternalRequest): Buffer {
  let text = typeof body === 'string' ? withoutTools(body) : withJoinedDeltas(body)
  for (const [hash, spelling] of spellingsIn(parts, request)) text = text.replaceAll(spelling, `\0${hash}`)
  return brotliCompressSync(text, { params: { [constants.BROTLI_PARAM_QUALITY]: QUALITY } })
}

/** The response's text again. A stream gets its own deltas back, since some SDKs keep only the last of a field. */
export function unpackBody(packed: Uint8Array, parts: readonly Part[], request: ExternalRequest): string {
  const spellings = new Map(spellingsIn(parts, request))
  return brotliDecompressSync(packed)
    .toString()
    .replace(TEXT_MARK, (mark, hash: string) => spellings.get(hash) ?? mark)
    .replaceAll(TOOLS_MARK, () => JSON.stringify(request.body.tools ?? []))
    .split(SPLIT_MARK)
    .map((piece, at) => (at === 0 ? piece : withSplitDeltas(piece)))
    .join('')
}

function withoutTools(json: string): string {
  const value = json.includes('"tools"') ? jsonIn(json) : undefined
  const response = isObject(value) && isObject(value.response) ? value.response : value
  if (!isObject(response) || !Array.isArray(response.tools) || response.tools.length === 0) return json
  response.tools = TOOLS_MARK
  return JSON.stringify(value).replace(`"tools":${JSON.stringify(TOOLS_MARK)}`, `"tools":${TOOLS_MARK}`)
}

/** Joins each run of deltas that differ only in their piece of text. */
function withJoinedDeltas(frames: readonly Frame[]): string {
  const runs: { frame: Frame; deltas: Delta[] }[] = []
  for (const frame of frames) {
    const [delta, last] = [deltaIn(frame.data), runs.at(-1)]
    if (delta && last?.deltas[0]?.shape === delta.shape) last.deltas.push(delta)
    else runs.push({ frame, deltas: delta ? [delta] : [] })
  }
  const texts = runs.map(({ frame, deltas }) => {
    const [first] = deltas
    if (!first || deltas.length === 1) return streamOf([{ ...frame, data: withoutTools(frame.data) }])
    const lengths = first.places.map(({ holder, field }, at) => {
      const pieces = deltas.map(({ places }) => places[at]?.text ?? '')
      holder[field] = pieces.join('')
      return pieces.map(({ length }) => length)
    })
    const { event } = frame
    return `${SPLIT_MARK}${JSON.stringify({ event, lengths })}\n${JSON.stringify(first.event)}\n`
  })
  return texts.join('')
}

/** Takes the text that follows a mark, and splits the event that it begins with. */
function withSplitDeltas(text: string): string {
  const [header = '', data = '', ...rest] = text.split('\n')
  const { event: name, lengths } = JSON.parse(header) as { event?: string; lengths: number[][] }
  const { event = {}, places = [] } = deltaIn(data) ?? {}
  const frames = (lengths[0] ?? []).map((_length, piece) => {
    for (const [at, place] of places.entries()) {
      const length = lengths[at]?.[piece]
      place.holder[place.field] = place.text.slice(0, length)
      place.text = place.text.slice(length)
    }
    if (piece > 0 && typeof event.sequence_number === 'number') event.sequence_number++
    return { event: name, data: JSON.stringify(event) }
  })
  return streamOf(frames) + rest.join('\n')
}

interface Delta {
  event: Json
  /** The event without its texts. */
  shape: string
  places: { holder: Json; field: string; text: string }[]
}

function deltaIn(data: string): Delta | undefined {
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

/**
 * Each long text of a reply, and the instructions that Responses echoes, by hash: as JSON spells it, and as JSON inside
 * JSON does, which is how arguments come.
 */
function spellingsIn(parts: readonly Part[], { body }: ExternalRequest): [string, string][] {
  const escaped = (text: string): string => JSON.stringify(text).slice(1, -1)
  const textsIn = (value: unknown): string[] => {
    if (typeof value === 'string') return value.length >= LONG_TEXT ? [escaped(value), escaped(escaped(value))] : []
    return typeof value === 'object' && value !== null ? Object.values(value).flatMap(textsIn) : []
  }
  return [...new Set(textsIn([parts, body.instructions]))].map((spelling) => [sha256(spelling).slice(0, 12), spelling])
}
