import { StepbookError } from '../../errors.js'
import { isObject } from '../../formats/json.js'
import type { Endpoint } from '../endpoint.js'
import type { Content, ModelRequest, Part, Reply, ToolSpec } from '../model.js'
import { argumentText, inputFrom, type Json } from '../protocols/index.js'

/** What the envelope has reserved for a request. */
export type Limits = Pick<ModelRequest, 'maxOutputTokens' | 'maxWebSearches'>

/** What a request's body asks for. */
export interface Reading {
  /** In our own terms, for the estimate, the journal and a stand-in model. It is never sent to the provider. */
  prompt: Pick<ModelRequest, 'system' | 'messages' | 'tools' | 'outputSchema'>
  /** The output cap that it sets, if any, and the lowest with which it is still valid. */
  maxOutputTokens?: number
  minOutputTokens?: number
  /** Set if it offers the provider's own web search, with its limit on that if it has one. */
  searches?: { most?: number }
  /** Whether the provider adds messages that it has stored. */
  continuesStored?: boolean
}

/** A protocol from the server's side, as functions that do no I/O. */
export interface Dialect {
  /** Throws `unmeterable` if the request could spend more than can be reserved for it. */
  read(body: Json): Reading
  /** The body, changed no more than is needed to keep it within the limits and to have its usage reported. */
  limit(body: Json, limits: Limits, endpoint: Endpoint): Json
  /** Whether a streamed event may reach the caller before the reply is on disk: it is no tool call, and no ending. */
  isProvisional(event: Json): boolean
  /** Whether an event is there only because `limit` asked for it. */
  isUnasked?(event: Json, body: Json): boolean
  /** A stand-in's reply as a provider would send it: as one body, and as the events of a stream. */
  write(
    reply: Required<Pick<Reply, 'parts' | 'stop' | 'usage'>>,
    body: Json,
    id: string,
  ): { whole: Json; events: (Json | string)[] }
}

/** The refusal of something that costs money which the envelope could not count. */
export function unmeterable(
  what: string,
  advice = 'Leave it out, or call it in a step that has reserve.',
): StepbookError {
  return new StepbookError('unmeterable', `Stepbook cannot meter ${what}, so the request was not sent. ${advice}`)
}

/** Refuses a body in which any of these fields is set. */
export function refuseFields(body: Json, fields: string[]): void {
  const field = fields.find((name) => body[name] && !(Array.isArray(body[name]) && body[name].length === 0))
  if (field) throw unmeterable(`the field "${field}"`)
}

export function objectsIn(list: unknown): Json[] {
  return Array.isArray(list) ? list.filter(isObject) : []
}

export function textIn(value: unknown): string {
  return typeof value === 'string' ? value : ''
}

export function numberIn(value: unknown): number | undefined {
  return typeof value === 'number' ? value : undefined
}

/** The JSON Schema in a response format. */
export function schemaIn(format: unknown): Json | undefined {
  return isObject(format) && isObject(format.schema) ? format.schema : undefined
}

/** A field of what may be an object. */
export function fieldOf(value: unknown, field: string): unknown {
  return isObject(value) ? value[field] : undefined
}

/** A tool's definition, under the name that its calls will have. */
export function specOf({ name, type, description, parameters, input_schema, format }: Json): ToolSpec {
  const schema = [parameters, input_schema, format].find(isObject) ?? {}
  return { name: textIn(name ?? type), description: textIn(description), schema }
}

export function callOf(id: unknown, name: unknown, input: unknown): Part {
  return { type: 'call', id: textIn(id), name: textIn(name), ...inputFrom(argumentText(input)) }
}

/** A message's content in any of the protocols. A part of an unknown type becomes its JSON, so that it is still counted. */
export function contentIn(content: unknown): Content[] {
  if (typeof content === 'string') return [{ type: 'text', text: content }]
  return objectsIn(content).map((part) => {
    if (typeof part.text === 'string') return { type: 'text', text: part.text }
    return mediaIn(part) ?? { type: 'text', text: JSON.stringify(part) }
  })
}

/** The text of some content, as one piece. */
export function joinedText(content: unknown): string {
  return contentIn(content)
    .map((piece) => (piece.type === 'text' ? piece.text : ''))
    .join('\n\n')
}

/** One that is given by a URL or an id has no data here, and is estimated at the size of a large one. */
function mediaIn({ type, source, image_url, file, file_data }: Json): Content | undefined {
  const url = [isObject(image_url) ? image_url.url : image_url, isObject(file) ? file.file_data : file_data]
    .map(textIn)
    .join('')
  const inUrl = /^data:([^;,]*);base64,/.exec(url)
  const { type: sourceType, media_type, data: sourceData } = isObject(source) ? source : {}
  if (sourceType === 'text' || sourceType === 'content') return undefined
  const data = inUrl ? url.slice(inUrl[0].length) : textIn(sourceData)
  if (/image/.test(textIn(type))) return { type: 'image', mediaType: inUrl?.[1] ?? textIn(media_type), data }
  return /file|document/.test(textIn(type)) ? { type: 'file', mediaType: 'application/pdf', data } : undefined
}
