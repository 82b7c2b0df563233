import path from 'node:path'
import { pathToFileURL } from 'node:url'
import type * as Core from '@modelcontextprotocol/client'
import type * as Stdio from '@modelcontextprotocol/client/stdio'
import { codeOf, Refusal } from '../../errors.js'
import { resolveFrom } from '../../installation.js'

const PACKAGE = '@modelcontextprotocol/client'

/** The MCP client's exports, with its stdio transport. */
export type Sdk = typeof Core & typeof Stdio

/** Loads the official client, an optional peer dependency, resolved from Stepbook or else from the flow's file. */
export async function loadSdk(flow: string): Promise<Sdk> {
  try {
    // Inside a try block, a bundler accepts the import of a package that is not installed.
    return {
      ...(await import('@modelcontextprotocol/client')),
      ...(await import('@modelcontextprotocol/client/stdio')),
    }
  } catch (error) {
    if (!codeOf(error)?.endsWith('MODULE_NOT_FOUND')) throw error
  }
  const flowFile = path.resolve(flow)
  const [core, stdio] = [PACKAGE, `${PACKAGE}/stdio`].map((specifier) => resolveFrom(flowFile, specifier))
  if (core && stdio)
    return { ...(await import(pathToFileURL(core).href)), ...(await import(pathToFileURL(stdio).href)) } as Sdk
  const advice = `Run "npm install ${PACKAGE}" in ${path.dirname(flowFile)}, then resume.`
  throw new Refusal('no_mcp_client', `mcp() needs the package ${PACKAGE}, which is not installed. ${advice}`)
}
