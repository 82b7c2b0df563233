// The messages of a loop that the user owns, and how they become what a model receives.
import { z } from 'zod'
import { base64Of, type Content, type ModelMessage } from '../providers/index.js'

/** A message as a person writes it. Only a user's may contain images and PDFs. */
export type PromptMessage = { role: 'user'; content: string | Content[] } | { role: 'assistant'; content: string }

/** The result of one tool call. */
export type ToolResult = Omit<Extract<ModelMessage, { role: 'tool' }>, 'role'>

/** The results of all the tool calls of one reply. */
export interface ResultsMessage {
  role: 'tools'
  results: ToolResult[]
}

/** One message of a conversation. Those that `generate` and `runTools` return are plain JSON. */
export type Message = ModelMessage | PromptMessage | ResultsMessage

const text = z.string('it must be text')
const data = z.union([text, z.custom<Uint8Array>((given) => given instanceof Uint8Array)])

export const contentSchema = z.union([
  z.strictObject({ type: z.literal('text'), text }),
  z.strictObject({ type: z.literal('image'), mediaType: text, data }),
  z.strictObject({ type: z.literal('file'), mediaType: z.literal('application/pdf'), data, name: text.optional() }),
])

export const callSchema = z.looseObject({ id: text, name: text }, 'it must be a call, as generate() returns')

const partSchema = z.union([
  z.looseObject({ type: z.enum(['text', 'reasoning', 'search']), text }),
  callSchema.extend({ type: z.literal('call') }),
])
const resultSchema = z.strictObject({ callId: text, name: text, content: z.array(contentSchema), isError: z.boolean() })

export const messageSchema = z.union(
  [
    z.strictObject({ role: z.enum(['user', 'assistant']), content: text }),
    z.strictObject({ role: z.literal('user'), content: z.array(contentSchema) }),
    z.strictObject({ role: z.literal('assistant'), parts: z.array(partSchema), model: text.optional() }),
    z.strictObject({ role: z.literal('tools'), results: z.array(resultSchema) }),
    resultSchema.extend({ role: z.literal('tool') }),
  ],
  "it must be { role: 'user' or 'assistant', content }, or what generate() or runTools() returned. A system prompt goes in system",
)

/** A user message that holds only this text. */
export function userMessage(text: string): ModelMessage {
  return { role: 'user', content: [{ type: 'text', text }] }
}

/** A copy in the form that models take, with bytes as base64. The caller may change its own messages afterwards. */
export function toModelMessages(messages: readonly Message[]): ModelMessage[] {
  return messages.flatMap((message): ModelMessage | ModelMessage[] => {
    if (message.role === 'tools') return message.results.map(toolMessage)
    if (message.role === 'tool') return toolMessage(message)
    if ('parts' in message) return { ...message, parts: message.parts.map((part) => ({ ...part })) }
    const { role, content } = message
    if (typeof content !== 'string') return { role: 'user', content: content.map(asJson) }
    return role === 'user' ? userMessage(content) : { role, parts: [{ type: 'text', text: content }] }
  })
}

/** What is wrong with the pairing of calls and results, which every provider insists on. */
export function pairingFault(messages: readonly ModelMessage[]): string | undefined {
  let open: string[] = []
  for (const message of messages) {
    if (message.role === 'tool') {
      const at = open.indexOf(message.callId)
      if (at < 0) return `the result of ${message.name} (${message.callId}) follows no such call`
      open.splice(at, 1)
    } else if (open.length > 0) break
    else if (message.role === 'assistant') open = message.parts.flatMap((part) => (part.type === 'call' ? part.id : []))
  }
  return open.length > 0 ? `the call ${open[0]} has no result` : undefined
}

function asJson(piece: Content): Content {
  return piece.type === 'text' ? { ...piece } : { ...piece, data: base64Of(piece) }
}

/** One result as a message, with bytes as base64. */
export function toolMessage({ callId, name, content, isError }: ToolResult): ToolResult & { role: 'tool' } {
  return { role: 'tool', callId, name, content: content.map(asJson), isError }
}
