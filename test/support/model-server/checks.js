import { createHash } from 'node:crypto'

export class Rejection extends Error {
  constructor(message, status) {
    super(message)
    this.status = status
  }
}

export function demand(condition, message, status = 400) {
  if (!condition) throw new Rejection(message, status)
}

export function digest(...values) {
  return createHash('sha256').update(JSON.stringify(values)).digest('base64')
}

export function isObject(value) {
  return typeof value === 'object' && value !== null && !Array.isArray(value)
}

export function onlyFields(object, allowed, where) {
  for (const key of Object.keys(object)) demand(allowed.split(' ').includes(key), `${where}: unknown field ${key}`)
}

export function checkName(name) {
  demand(typeof name === 'string' && /^[\w-]{1,64}$/.test(name), `illegal tool name ${name}`)
}

export function checkTools(tools) {
  for (const { name, schema } of tools) {
    checkName(name)
    demand(schema?.type === 'object' && isObject(schema.properties), `${name}: the schema must be of an object`)
    demand(!(schema.anyOf || schema.oneOf || schema.allOf), `${name}: the root of a schema must not be a union`)
  }
  demand(new Set(tools.map(({ name }) => name)).size === tools.length, 'tool names must be unique')
}

/** Every call has a legal id of its own, and exactly one result before anything else is said. */
export function checkConversation(messages, idForm = /^[\w-]{1,40}$/) {
  const seen = new Set()
  const open = new Set()
  for (const { role, text, calls = [], callId } of messages) {
    demand(text.isWellFormed(), 'text holds a lone surrogate')
    if (role === 'tool') demand(open.delete(callId), `the result for ${callId} answers no call`)
    else demand(open.size === 0, `no result for ${[...open]}`)
    for (const { id, name, input } of calls) {
      checkName(name)
      demand(idForm.test(id) && !seen.has(id), `the call id ${id} is illegal or repeated`)
      demand(isObject(input), `the arguments of ${id} must be an object`)
      seen.add(id)
      open.add(id)
    }
  }
  demand(open.size === 0, `no result for ${[...open]}`)
  demand(messages[0]?.role === 'user', 'the first message must be from the user')
  demand(messages.at(-1).role !== 'assistant', 'the last message must not be from the assistant')
}

/** Reasoning that led to a call must come back with it, unless what came before it has changed. */
export function checkReasoningKept({ calls, reasoning }, prefix, issued) {
  const made = issued.get(calls[0]?.id)
  if (!made?.reasoning || made.prefix !== prefix()) return
  demand(reasoning === made.reasoning, `the reasoning before ${calls[0].id} is missing or altered`)
}

export function checkStrictSchema(schema, { allRequired, refused }, isRoot = true) {
  demand(!isRoot || schema.type === 'object', 'the root of a schema must be an object')
  demand(schema.type || schema.anyOf, 'every schema needs a type')
  for (const keyword of refused.split(' ')) demand(!(keyword in schema), `${keyword} is not supported in a schema`)
  if (schema.type === 'object') {
    demand(schema.additionalProperties === false, 'additionalProperties must be false')
    const optional = Object.keys(schema.properties).filter((name) => !schema.required?.includes(name))
    demand(!allRequired || optional.length === 0, `${optional} must be required`)
  }
  const children = [...Object.values(schema.properties ?? {}), ...(schema.anyOf ?? []), schema.items ?? []].flat()
  for (const child of children) checkStrictSchema(child, { allRequired, refused }, false)
}

export const OPENAI_SCHEMA = { allRequired: true, refused: '$schema oneOf allOf not default propertyNames' }

/** An image is of a type that providers take, and is not a JPEG under another label. */
export function checkImage(url) {
  const [, type, data] = /^data:image\/(png|jpeg|gif|webp);base64,([\w+/]+=*)$/.exec(url) ?? []
  demand(type, 'an image must be a PNG, JPEG, GIF or WebP, in base64')
  demand(data.startsWith('/9j/') === (type === 'jpeg'), 'an image does not match its media type')
}

export function checkPdf(url) {
  demand(url?.startsWith('data:application/pdf;base64,JVBERi'), 'a file must be a PDF, in base64')
  return url
}

/** A forced tool must be one of the request's. */
export function checkToolChoice(name, tools) {
  demand(name === undefined || tools.some((tool) => tool.name === name), `tool_choice names no tool: ${name}`)
}

/** The text, images and files of OpenAI-style content, given the names of its two types of part. */
export function readContent(content, textType, imageType) {
  if (typeof content === 'string') return { text: content }
  demand(Array.isArray(content) && content.length > 0, 'content must be a string or a list of parts')
  const fileType = textType.replace('text', 'file')
  for (const { type } of content)
    demand([textType, imageType, fileType].includes(type), `a part cannot be of type ${type}`)
  const files = content.filter(({ type }) => type === fileType).map((part) => part.file ?? part)
  for (const { filename, file_data } of files) demand(filename && checkPdf(file_data), 'a file needs a filename')
  const images = content.filter(({ type }) => type === imageType).map(({ image_url }) => image_url.url ?? image_url)
  images.forEach(checkImage)
  const text = content.flatMap((part) => part.text ?? []).join('\n\n')
  return { text, ...(images.length > 0 && { images }), ...(files.length > 0 && { files: files.length }) }
}

/** A result on a protocol that has no flag for errors, where the client marks them in the text. */
export function readResult(callId, { text, ...rest }) {
  const unmarked = text.replace(/^\[The tool failed\]\n*/, '')
  return { role: 'tool', callId, text: unmarked, isError: unmarked !== text, ...rest }
}

export function openaiError(status, message) {
  const code = { 401: 'invalid_api_key', 429: 'rate_limit_exceeded' }[status] ?? null
  return { error: { message, type: status >= 500 ? 'server_error' : 'invalid_request_error', code, param: null } }
}
