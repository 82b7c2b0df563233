import { randomUUID } from 'node:crypto'

/** Shorter texts cost less to encode again than to look up. */
const LONG_TEXT = 512

/**
 * Encodes a request's body as JSON. Lone surrogates are replaced: truncation can leave one, and providers reject it.
 */
export type BodyEncoder = (body: object, conversation: object) => Buffer

type EncodedTexts = Map<string, Buffer>

/** Every round resends the whole history, so the encoder caches a conversation's long texts for its lifetime. */
export function bodyEncoder(): BodyEncoder {
  const cache = new WeakMap<object, EncodedTexts>()
  return (body, conversation) => {
    const before = cache.get(conversation)
    const now: EncodedTexts = new Map()
    cache.set(conversation, now)
    return encode(body, before, now)
  }
}

function encode(body: object, before: EncodedTexts | undefined, now: EncodedTexts): Buffer {
  const placeholder = randomUUID()
  const texts: Buffer[] = []

  const skeleton = JSON.stringify(body, (_key, value: unknown) => {
    if (typeof value !== 'string') return value
    if (value.length < LONG_TEXT) return value.toWellFormed()
    const encoded = before?.get(value) ?? Buffer.from(JSON.stringify(value.toWellFormed()))
    now.set(value, encoded)
    texts.push(encoded)
    return placeholder
  })
  const gaps = skeleton.split(`"${placeholder}"`)
  const json = Buffer.allocUnsafe(texts.reduce((sum, text) => sum + text.length, Buffer.byteLength(skeleton)))
  let end = 0
  for (const [index, gap] of gaps.entries()) {
    end += json.write(gap, end)
    end += texts[index]?.copy(json, end) ?? 0
  }
  return json.subarray(0, end)
}
