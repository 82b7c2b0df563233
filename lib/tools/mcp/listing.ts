import type { Transport } from '@modelcontextprotocol/client'
import { z } from 'zod'
import { isObject } from '../../formats/json.js'
import { describeIssues } from '../../formats/typed.js'

/** The fields of a listed tool that Stepbook uses. The client accepts whatever this returns, in every protocol. */
export const listedSchema = z.object({
  name: z.string(),
  description: z.string().catch(''),
  inputSchema: z.looseObject({
    $schema: z.string().optional(),
    type: z.literal('object', 'it must be "object"'),
    properties: z.record(z.string(), z.unknown()).optional(),
    required: z.array(z.string()).optional(),
  }),
  annotations: z.object({ readOnlyHint: z.boolean().optional() }).optional().catch(undefined),
})

export type Listed = z.output<typeof listedSchema>

/**
 * Removes malformed tools from the listings that a connected transport delivers. It must happen here, because the
 * client rejects a whole listing for one such tool, and in the newest protocol has no way to ask for it unchecked.
 */
export function dropMalformedTools(transport: Transport, onDropped: (reason: string) => void): void {
  const wellFormed = (tool: unknown): Listed[] => {
    const { data, error } = listedSchema.safeParse(tool)
    if (!error) return [data]
    const name = isObject(tool) && typeof tool.name === 'string' ? tool.name : 'one with no name'
    onDropped(`${name} is malformed: ${describeIssues(error)}.`)
    return []
  }
  const deliver = transport.onmessage
  transport.onmessage = (message, extra) => {
    if ('result' in message && Array.isArray(message.result.tools))
      message.result.tools = message.result.tools.flatMap(wellFormed)
    deliver?.(message, extra)
  }
}
