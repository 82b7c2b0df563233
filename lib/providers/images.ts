import type { Content } from './model.js'

export type Image = Extract<Content, { type: 'image' }>

/** Magic bytes of the image types that providers accept, and of two that they do not. */
const SIGNATURES = Object.entries({
  'image/png': /^\x89PNG/,
  'image/jpeg': /^\xff\xd8\xff/,
  'image/gif': /^GIF8/,
  'image/webp': /^RIFF.{4}WEBP/s,
  'image/svg+xml': /^\s*<(svg|\?xml)/,
  'image/bmp': /^BM/,
})

/** An image's media type, from its first bytes or else from its declared type. */
export function mediaTypeOf({ data, mediaType }: Image): string {
  const head = typeof data === 'string' ? Buffer.from(data.slice(0, 24), 'base64') : bufferOf(data.subarray(0, 18))
  return SIGNATURES.find(([, signature]) => signature.test(head.toString('latin1')))?.[0] ?? mediaType
}

/** An image's bytes in base64. */
export function base64Of({ data }: Image): string {
  return typeof data === 'string' ? data : bufferOf(data).toString('base64')
}

/** An image as a `data:` URL. */
export function dataUrlOf(image: Image): string {
  return `data:${image.mediaType};base64,${base64Of(image)}`
}

/** The size in pixels, from the header of a PNG, GIF or JPEG. */
export function sizeOf({ data }: Image): { width: number; height: number } | undefined {
  const bytes = typeof data === 'string' ? Buffer.from(data, 'base64') : bufferOf(data)
  if (bytes.length < 24) return undefined
  const magic = bytes.toString('latin1', 0, 4)
  if (magic === '\x89PNG') return { width: bytes.readUInt32BE(16), height: bytes.readUInt32BE(20) }
  if (magic === 'GIF8') return { width: bytes.readUInt16LE(6), height: bytes.readUInt16LE(8) }
  if (!magic.startsWith('\xff\xd8')) return undefined

  // A JPEG is a chain of segments, and the size is in the one that starts the frame (C0 to C3).
  for (let at = 2; at + 9 <= bytes.length && bytes[at] === 0xff; at += 2 + bytes.readUInt16BE(at + 2)) {
    const startsFrame = (bytes.readUInt8(at + 1) & 0xfc) === 0xc0
    if (startsFrame) return { width: bytes.readUInt16BE(at + 7), height: bytes.readUInt16BE(at + 5) }
  }
  return undefined
}

function bufferOf(bytes: Uint8Array): Buffer {
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength)
}
