import { inflateSync } from 'node:zlib'
import type { Content } from './model.js'

export type Image = Extract<Content, { type: 'image' }>
export type Pdf = Extract<Content, { type: 'file' }>

const MAX_STREAM_BYTES = 16 * 1024 * 1024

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

/** The bytes in base64. */
export function base64Of({ data }: Image | Pdf): string {
  return typeof data === 'string' ? data : bufferOf(data).toString('base64')
}

/** The bytes as a `data:` URL. */
export function dataUrlOf(media: Image | Pdf): string {
  return `data:${media.mediaType};base64,${base64Of(media)}`
}

/** A PDF in the form that both of OpenAI's protocols take. */
export function fileFieldsOf(pdf: Pdf): { filename: string; file_data: string } {
  return { filename: pdf.name ?? 'document.pdf', file_data: dataUrlOf(pdf) }
}

/** How many page objects a PDF has, in the open or in compressed object streams. 0 if it is encrypted or damaged. */
export function pageCountOf({ data }: Pdf): number {
  const bytes = bytesOf(data)
  const text = bytes.toString('latin1')
  const streams = [...text.matchAll(/\/ObjStm\b[^]{0,500}?stream\r?\n/g)].map(({ index, 0: head }) => {
    try {
      return inflateSync(bytes.subarray(index + head.length), { maxOutputLength: MAX_STREAM_BYTES }).toString('latin1')
    } catch {
      return ''
    }
  })
  return [text, ...streams].flatMap((each) => each.match(/\/Type\s*\/Page\b/g) ?? []).length
}

/** The size in pixels, from the header of a PNG, GIF or JPEG. */
export function sizeOf({ data }: Image): { width: number; height: number } | undefined {
  const bytes = bytesOf(data)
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

function bytesOf(data: Uint8Array | string): Buffer {
  return typeof data === 'string' ? Buffer.from(data, 'base64') : bufferOf(data)
}

function bufferOf(bytes: Uint8Array): Buffer {
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength)
}
