import type { Client } from '@modelcontextprotocol/client'
import { messageOf, Refusal, StepbookError } from '../../errors.js'
import { maskText, type Secret } from '../../formats/secrets.js'
import { version } from '../../formats/version.js'
import { currentStep, type StepHandle } from '../../run/index.js'
import { secretsWith } from '../../sandbox/index.js'
import { dropMalformedTools } from './listing.js'
import { loadSdk, type Sdk } from './sdk.js'
import { secretsIn, type McpServer } from './server.js'
import { httpChannel, stdioChannel } from './transport.js'

interface Session {
  sdk: Sdk
  client: Client
  /** How many requests are in flight. */
  requests: number
  /** Whether the server has died or forgotten the session. It then takes no new request. */
  isOver: boolean
  close(): void
}

/** The connection to one server. It opens on first use, so a replay starts nothing, and closes when the run ends. */
export class Connection {
  readonly secrets: Secret[]
  private session?: Promise<Session>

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
      return await this.send(request, true)
    } catch (error) {
      if (error instanceof Refusal) return currentStep().refuse(error)
      throw new StepbookError('mcp_failed', this.describe(withCause(error)))
    }
  }

  /** Repeats a request only if it was rejected for its session, since the server has then not acted on it. */
  private async send<Result>(request: (client: Client) => Promise<Result>, mayRepeat: boolean): Promise<Result> {
    const session = await (this.session ??= this.open('legacy').catch((error: unknown) => {
      this.session = undefined
      throw error
    }))
    session.requests++
    try {
      return await request(session.client)
    } catch (error) {
      if (!isSessionUnknown(error, session)) throw error
      this.retire(session, 'it has forgotten the session')
      if (!mayRepeat) throw error
    } finally {
      // Closing any sooner would fail the other requests before they learn that they may be repeated.
      if (--session.requests === 0 && session.isOver) session.close()
    }
    return this.send(request, false)
  }

  /**
   * Tries the `initialize` handshake first, and negotiates only if the server rejects that. Negotiating at once would
   * start every local server twice, and fail on older servers that mishandle the probe.
   */
  private async open(mode: 'legacy' | 'auto'): Promise<Session> {
    const { server, owner } = this
    const { settings, signal } = owner.run
    const sdk = await loadSdk(settings.flow)
    const channel =
      'url' in server ? await httpChannel(sdk, server, signal) : stdioChannel(sdk, server, owner, this.secrets)
    signal.throwIfAborted()
    const client = new sdk.Client({ name: 'stepbook', version: version() }, { versionNegotiation: { mode } })
    const close = (): void => {
      signal.removeEventListener('abort', close)
      client.onclose = undefined
      channel.close()
    }
    signal.addEventListener('abort', close)
    try {
      await client.connect(channel.transport, { signal })
    } catch (error) {
      close()
      if (mode === 'legacy' && isRejection(error, sdk)) return this.open('auto')
      const stderr = channel.stderr?.text('') ?? ''
      throw new Error(`it could not be reached: ${withCause(error)}. Check its settings.\n${stderr}`.trim())
    }

    const session = { sdk, client, requests: 0, isOver: false, close }
    client.onclose = () => {
      this.retire(session, 'it has stopped')
      close()
    }
    dropMalformedTools(channel.transport, (reason) => {
      const message = this.describe(`a tool is left out: ${reason}`)
      owner.warnOnce('mcp_tool_dropped', message, message)
    })
    return session
  }

  /** Makes the next request open a new session. */
  private retire(session: Session, why: string): void {
    if (session.isOver) return
    session.isOver = true
    this.session = undefined
    this.owner.warn('mcp_session_lost', this.describe(`${why}. Further calls use a new session, without its state.`))
  }

  private describe(what: string): string {
    return `MCP server ${this.name}: ${maskText(what, this.secrets)}`
  }
}

/** The protocol asks for a 404, but servers built on the official SDK often answer 400. */
function isSessionUnknown(error: unknown, { sdk, client }: Session): boolean {
  if (!(error instanceof sdk.SdkHttpError) || client.transport?.sessionId === undefined) return false
  return error.status === 404 || (error.status === 400 && /session|not initialized/i.test(error.message))
}

/** Whether the server answered, and its objection was not to the credentials. */
function isRejection(error: unknown, sdk: Sdk): boolean {
  return error instanceof sdk.ProtocolError || (error instanceof sdk.SdkHttpError && ![401, 403].includes(error.status))
}

/** A failed fetch gives its reason only in the cause. */
function withCause(error: unknown): string {
  return messageOf(error) + (error instanceof Error && error.cause ? ` (${messageOf(error.cause)})` : '')
}
