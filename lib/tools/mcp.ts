import { prepareTool, type Tool } from '../agent/index.js'
import { messageOf } from '../errors.js'
import { ignoringNullDefaults } from '../formats/schemas.js'
import { maskData } from '../formats/secrets.js'
import type { Content } from '../providers/index.js'
import { currentStep, runStep, type StepHandle } from '../run/index.js'
import { Connection } from './mcp/connection.js'
import { listedSchema, type Listed } from './mcp/listing.js'
import { outputOf } from './mcp/result.js'
import { checkServer, type McpServer } from './mcp/server.js'

/** Disables the client's one-minute default, so that the tool's own timeout applies. */
const NO_TIMEOUT_MS = 2 ** 31 - 1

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
      const listed = listedSchema.array().parse(maskData(tools, connection.secrets))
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
    input: ignoringNullDefaults(inputSchema),
    readOnly: annotations?.readOnlyHint,
    async run(input, { signal }) {
      const options = { signal, timeout: NO_TIMEOUT_MS }
      const result = await connection.use((client) => client.callTool({ name, arguments: input }, options))
      return outputOf(result, connection.secrets)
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
