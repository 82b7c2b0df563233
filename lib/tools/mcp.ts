import type { CallToolResult } from '@modelcontextprotocol/client'
import { z } from 'zod'
import { prepareTool, type Tool } from '../agent/index.js'
import { messageOf, StepbookError } from '../errors.js'
import { maskData, maskText, type Secret } from '../formats/secrets.js'
import type { Content } from '../providers/index.js'
import { currentStep, runStep, type StepHandle } from '../run/index.js'
import { Connection } from './mcp/connection.js'
import { checkServer, type McpServer } from './mcp/server.js'

/** Disables the client's one-minute default, so that the tool's own timeout applies. */
const NO_TIMEOUT_MS = 2 ** 31 - 1

const listingSchema = z.array(
  z.object({
    name: z.string(),
    description: z.string().default(''),
    inputSchema: z.record(z.string(), z.unknown()),
    annotations: z.object({ readOnlyHint: z.boolean().optional() }).optional(),
  }),
)

type Listed = z.output<typeof listingSchema>[number]
type McpTool = Tool<Record<string, unknown>, string | Content[]>

/**
 * Returns the tools of an MCP server, named `NAME.tool`. The listing is a step, so a resume sees the same tools.
 * Nothing in `server` is journaled. The server runs outside the sandbox until the run ends.
 */
export async function mcp(name: string, server: McpServer): Promise<McpTool[]> {
  checkServer(name, server)
  const connection = new Connection(name, server, currentStep())
  const listing = await runStep({
    name,
    kind: 'mcp',
    input: null,
    async body(_input, { signal }, step) {
      const { tools } = await connection.use((client) => client.listTools(undefined, { signal }))
      const listed = listingSchema.parse(maskData(tools, connection.secrets))
      return listed.filter((each) => isUsable(toolOf(name, each, connection), step))
    },
  })
  return listing.map((each) => toolOf(name, each, connection))
}

function toolOf(
  server: string,
  { name, description, inputSchema, annotations }: Listed,
  connection: Connection,
): McpTool {
  return {
    name: `${server}.${name}`,
    description,
    input: inputSchema,
    readOnly: annotations?.readOnlyHint,
    async run(input, { signal }) {
      const options = { signal, timeout: NO_TIMEOUT_MS }
      const result = await connection.use((client) => client.callTool({ name, arguments: input }, options))
      const parts = partsOf(result, connection.secrets)
      const text = parts.flatMap((part) => (part.type === 'text' ? part.text : [])).join('\n')
      if (result.isError) throw new StepbookError('mcp_tool_failed', text)
      return parts.some(({ type }) => type === 'image') ? parts : text
    },
  }
}

/** A tool with an unusable schema is dropped with a warning, so that the server's other tools still work. */
function isUsable(tool: Tool, step: StepHandle): boolean {
  try {
    prepareTool(tool)
    return true
  } catch (error) {
    step.warn('mcp_tool_dropped', `A tool is left out: ${messageOf(error)}`)
    return false
  }
}

function partsOf({ content, structuredContent }: CallToolResult, secrets: readonly Secret[]): Content[] {
  const text = (unmasked: string): Content => ({ type: 'text', text: maskText(unmasked, secrets) })
  if (content.length === 0) return [text(structuredContent === undefined ? 'Done.' : JSON.stringify(structuredContent))]
  return content.map((part) => {
    if (part.type === 'text') return text(part.text)
    if (part.type === 'image') return { type: 'image', mediaType: part.mimeType, data: part.data }
    if (part.type === 'resource_link') return text(`${part.name}: ${part.uri}`)
    if (part.type === 'resource' && 'text' in part.resource) return text(part.resource.text)
    return text(`[A part of type ${part.type} is left out: it is neither text nor an image.]`)
  })
}
