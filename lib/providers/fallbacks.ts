// A server that rejects one part of a request would reject it on every resume too. So that part is omitted, with a
// warning, where the call still makes sense without it.
import { mediaTypeOf, type Image } from './media.js'
import { ModelError, type Content, type JsonSchema, type ModelMessage, type ModelRequest, type Reply } from './model.js'
import type { Warning } from './protocols/index.js'

const IMAGE_TYPES = ['image/png', 'image/jpeg', 'image/gif', 'image/webp']
// llama.cpp and Ollama reject both with an HTTP 500, which only its message distinguishes from a transient error.
const ABOUT_IMAGES =
  /\b(image|vision|multimodal)[^]*\b(support|decode|load)|\b(support|decode|load)[^]*\b(image|vision)/i
const ABOUT_SCHEMA = /schema|grammar|response_format/i

/** The output schemas, as JSON, and the tool images that a model's server has rejected. */
export interface RejectedParts {
  schemas: Set<string>
  images: WeakSet<Image>
}

/** A request without the parts that its server is known to reject. */
export type Sendable = ModelRequest & { mayEnforceSchema: boolean }

/** An encoded request, ready to send. */
export interface Prepared {
  enforcesSchema: boolean
  send(): Promise<Reply>
}

/** Sends a request. If it is rejected, which is free, retries without the tools' images or the enforced schema. */
export async function withFallbacks(
  request: ModelRequest,
  rejected: RejectedParts,
  prepare: (request: Sendable) => Prepared,
): Promise<Reply> {
  const schema = keyOf(request.outputSchema)
  const images = request.messages.flatMap(toolImagesOf).filter((image) => !rejected.images.has(image))
  const without = { images: false, schema: rejected.schemas.has(schema) }
  const warnings: Warning[] = []

  for (;;) {
    const sendable = withSendableImages(request.messages, (image) => without.images || rejected.images.has(image))
    const prepared = prepare({ ...request, messages: sendable.messages, mayEnforceSchema: !without.schema })
    try {
      const reply = await prepared.send()
      // Only a success proves that the omitted part caused the rejection.
      if (without.schema) rejected.schemas.add(schema)
      if (without.images) for (const image of images) rejected.images.add(image)
      warnings.push(...sendable.warnings, ...(reply.warnings ?? []))
      return warnings.length > 0 ? { ...reply, warnings } : reply
    } catch (error) {
      if (!(error instanceof ModelError)) throw error
      const sent = { images: images.length > 0 && !without.images, schema: prepared.enforcesSchema }
      const suspect = suspectOf(error, sent)
      if (!suspect) throw error
      without[suspect] = true
      warnings.push(warningOf(suspect, error))
    }
  }
}

type Suspect = 'images' | 'schema'

function suspectOf({ code, message, failure }: ModelError, sent: Record<Suspect, boolean>): Suspect | undefined {
  if (failure.billed || (code !== 'bad_request' && code !== 'server_error')) return undefined
  // The message begins with the model's name, which could match the patterns.
  const serverMessage = message.slice(message.indexOf(': '))
  if (sent.images && ABOUT_IMAGES.test(serverMessage)) return 'images'
  if (sent.schema && (ABOUT_SCHEMA.test(serverMessage) || code === 'bad_request')) return 'schema'
  return sent.images && code === 'bad_request' ? 'images' : undefined
}

function warningOf(suspect: Suspect, { message }: ModelError): Warning {
  return suspect === 'images'
    ? { code: 'image_dropped', message: `The images from tools were refused, and are left out. ${message}` }
    : { code: 'schema_refused', message: `The output schema was refused, so the model is only told of it. ${message}` }
}

/** Corrects each image's media type, and replaces one that cannot be sent with a note. */
function withSendableImages(
  messages: ModelMessage[],
  isRejected: (image: Image) => boolean,
): { messages: ModelMessage[]; warnings: Warning[] } {
  const warnings: Warning[] = []
  const sendable = (piece: Content, role: 'user' | 'tool'): Content => {
    if (piece.type !== 'image') return piece
    const mediaType = mediaTypeOf(piece)
    if (!IMAGE_TYPES.includes(mediaType)) {
      const message = `An image of type ${mediaType} is left out, since models take only PNG, JPEG, GIF and WebP.`
      warnings.push({ code: 'image_dropped', message })
      return { type: 'text', text: `[${message}]` }
    }
    if (role === 'tool' && isRejected(piece)) return { type: 'text', text: '[An image is left out: it was refused.]' }
    return { ...piece, mediaType }
  }
  const changed = messages.map((message) =>
    message.role !== 'assistant' && message.content.some(({ type }) => type === 'image')
      ? { ...message, content: message.content.map((piece) => sendable(piece, message.role)) }
      : message,
  )
  return { messages: changed, warnings }
}

function toolImagesOf(message: ModelMessage): Image[] {
  if (message.role !== 'tool') return []
  return message.content
    .filter((piece) => piece.type === 'image')
    .filter((image) => IMAGE_TYPES.includes(mediaTypeOf(image)))
}

function keyOf(schema: JsonSchema | undefined): string {
  return JSON.stringify(schema ?? null)
}
