import fs from 'node:fs'
import path from 'node:path'
import type { Client, Transport } from '@modelcontextprotocol/client'
import { messageOf, Refusal, StepbookError } from '../../errors.js'
import { maskText, type Secret } from '../../formats/secrets.js'
import { version } from '../../formats/version.js'
import { Excerpt, Masker, terminateWithDescendants } from '../../process/index.js'
import { currentStep, type StepHandle } from '../../run/index.js'
import { secretsWith } from '../../sandbox/index.js'
import { loadSdk, type Sdk } from './sdk.js'
import { secretsIn, type McpServer } from './server.js'

/** The connection to one server. It opens on first use, so a replay starts nothing, and closes when the run ends. */
export class Connection {
  readonly secrets: Secret[]
  private client?: Promise<Client>

  constructor(
    private readonly name: string,
    private readonly server: McpServer,
    private readonly owner: StepHandle,
  ) {
    this.secrets = [...secretsIn(name, server), ...secretsWith()]
  }

  /** Makes a request. An error keeps only its masked message, since its cause may hold the server's settings. */
  async use<Result>(request: (client: Client) => Promise<Result>): Promise<Result> {
    try {
      return await request(await (this.client ??= this.open()))
    } catch (error) {
      if (error instanceof Refusal) return currentStep().refuse(error)
      throw new StepbookError('mcp_failed', `MCP server ${this.name}: ${maskText(messageOf(error), this.secrets)}`)
    }
  }

  private async open(): Promise<Client> {
    const { settings, signal } = this.owner.run
    const sdk = await loadSdk(settings.flow)
    signal.throwIfAborted()
    const stderr = new Excerpt(2000)
    const { transport, disconnect } = this.transport(sdk, stderr)
    const client = new sdk.Client({ name: 'stepbook', version: version() })
    const close = (): void => {
      signal.removeEventListener('abort', close)
      client.onclose = undefined
      this.client = undefined
      disconnect()
    }
    signal.addEventListener('abort', close)
    try {
      await client.connect(transport, { signal })
    } catch (error) {
      close()
      const cause = error instanceof Error && error.cause ? ` (${messageOf(error.cause)})` : ''
      throw new Error(
        `it could not be reached: ${messageOf(error)}${cause}. Check its settings.\n${stderr.text('')}`.trim(),
      )
    }
    // A server that dies is started again by the next call.
    client.onclose = close
    return client
  }

  private transport(sdk: Sdk, stderr: Excerpt): { transport: Transport; disconnect: () => void } {
    const { server } = this
    const ignore = (): void => undefined
    if ('url' in server) {
      const transport = new sdk.StreamableHTTPClientTransport(new URL(server.url), {
        requestInit: { headers: server.headers },
      })
      return { transport, disconnect: () => void transport.close().catch(ignore) }
    }
    const cwd = path.resolve(this.owner.inherited.workspace, server.cwd ?? '.')
    // The spawn error for a missing cwd would wrongly say that the program is missing.
    if (!fs.existsSync(cwd)) throw new Error(`its cwd ${cwd} does not exist. Create it first.`)
    const transport = new sdk.StdioClientTransport({ ...server, cwd, stderr: 'pipe' })
    const masker = new Masker(this.secrets)
    transport.stderr?.on('data', (chunk: Buffer) => stderr.push(masker.push(chunk)))
    const disconnect = (): void => {
      const { pid } = transport
      transport.close().catch(ignore)
      // The client would wait two seconds before its own TERM, and this process may be gone by then. It would also
      // signal only a launcher, such as a script, and not the server behind it.
      if (pid !== null) terminateWithDescendants(pid)
    }
    return { transport, disconnect }
  }
}
