import { randomUUID } from 'node:crypto'

/** Shorter texts cost less to encode again than to look up. */
const LONG_TEXT = 512

/** The encoded long texts of each conversation's last request. They go when the conversation does. */
const remembered = new WeakMap<object, Map<string, Buffer>>()

/**
 * A request's body as JSON. Every round sends the whole history again, so the long texts of a conversation are encoded
 * only once. Half an emoji is replaced, as cutting a text can leave one and providers refuse it.
 */
export function encodeBody(body: object, conversation: object): Buffer {
  const before = remembered.get(conversation)
  const now = new Map<string, Buffer>()
  const gap = randomUUID()
  const texts: Buffer[] = []

  const skeleton = JSON.stringify(body, (_key, value: unknown) => {
    if (typeof value !== 'string') return value
    if (value.length < LONG_TEXT) return value.toWellFormed()
    const encoded = before?.get(value) ?? Buffer.from(JSON.stringify(value.toWellFormed()))
    now.set(value, encoded)
    texts.push(encoded)
    return gap
  })
  remembered.set(conversation, now)
  return Buffer.concat(
    skeleton.split(`"${gap}"`).flatMap((piece, index) => [Buffer.from(piece), ...texts.slice(index, index + 1)]),
  )
}
