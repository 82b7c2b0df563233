import { isDeepStrictEqual } from 'node:util'
import type { CallToolResult, ContentBlock } from '@modelcontextprotocol/client'
import { StepbookError } from '../../errors.js'
import { isObject } from '../../formats/json.js'
import { maskData, maskText, type Secret } from '../../formats/secrets.js'
import type { Content } from '../../providers/index.js'

/** A call's result as a tool's output: text, or parts if it has an image. Throws if the server reports a failure. */
export function outputOf(result: CallToolResult, secrets: readonly Secret[]): string | Content[] {
  const parts = [...result.content.map(partOf), ...structuredPartOf(result, secrets)].map((part) =>
    part.type === 'text' ? textPart(maskText(part.text, secrets)) : part,
  )
  const text = parts.flatMap((part) => (part.type === 'text' ? part.text : [])).join('\n')
  if (result.isError) throw new StepbookError('mcp_tool_failed', text || 'the tool failed, and gave no reason.')
  if (parts.length === 0) return 'Done.'
  return parts.some(({ type }) => type === 'image') ? parts : text
}

function partOf(block: ContentBlock): Content {
  if (block.type === 'text') return textPart(block.text)
  if (block.type === 'image') return imagePart(block.mimeType, block.data)
  if (block.type === 'resource_link') return textPart(`${block.name}: ${block.uri}`)
  if (block.type === 'resource') {
    const { resource } = block
    if ('text' in resource) return textPart(resource.text)
    if (resource.mimeType?.startsWith('image/')) return imagePart(resource.mimeType, resource.blob)
  }
  return textPart(`[A part of type ${block.type} is left out: it is neither text nor an image.]`)
}

function structuredPartOf({ content, structuredContent }: CallToolResult, secrets: readonly Secret[]): Content[] {
  if (structuredContent === undefined || isRepeatedIn(content, structuredContent)) return []
  const media = new Set<unknown>(content.flatMap((block) => ('data' in block ? block.data : [])))
  // Masked first, since JSON would escape the quotes and backslashes in a secret.
  const masked = maskData(structuredContent, secrets)
  return [textPart(JSON.stringify(masked, (_key, value: unknown) => (media.has(value) ? '(attached)' : value)))]
}

/** Servers usually send the same data both ways, and wrap what is not an object in one, such as `{ result }`. */
function isRepeatedIn(content: readonly ContentBlock[], structured: unknown): boolean {
  if (content.length === 0) return false
  const texts = content.flatMap((block) => (block.type === 'text' ? block.text : []))
  const parsed = texts.map(parsedOrText)
  const fields = isObject(structured) ? Object.values(structured) : []
  const forms = fields.length === 1 ? [structured, ...fields] : [structured]
  return [content, parsed, ...parsed, ...texts].some((shown) => forms.some((form) => isDeepStrictEqual(shown, form)))
}

function parsedOrText(text: string): unknown {
  try {
    return JSON.parse(text)
  } catch {
    return text
  }
}

function textPart(text: string): Content {
  return { type: 'text', text }
}

/** The client accepts base64 with line breaks or without padding, but providers do not. */
function imagePart(mediaType: string, base64: string): Content {
  return { type: 'image', mediaType, data: Buffer.from(base64, 'base64').toString('base64') }
}
