import pRetry from 'p-retry'
import type Pg from 'pg'
import { codeOf, messageOf, Refusal } from '../../../errors.js'
import { sha256 } from '../../../formats/digest.js'
import { isObject } from '../../../formats/json.js'
import type { PostgresAddress } from '../address.js'
import { loadPg } from './peers.js'

/** How long anyone but a run's owner keeps trying to reach the database. */
const PATIENCE_MS = 30_000
const CONNECT_MS = 5000
/** Lost connections, shutdowns and start-ups, too many clients, conflicts, and a primary that has become a standby. */
const PASSING = /^(08|57P0[1235]|53300|40001|40P01|25006)/

/**
 * The connections to one database. Every change is a single statement, so a process that is paused holds no row's lock.
 * Each must also be safe to repeat, since a statement whose reply is lost may have been committed.
 */
export class Database {
  readonly pool: Pg.Pool
  private readonly statementNames = new Map<string, string>()

  private constructor(
    private readonly pg: typeof Pg,
    private readonly config: Pg.ClientConfig,
    readonly address: PostgresAddress,
  ) {
    this.pool = this.newPool({})
  }

  /** Refuses at once if the database cannot be reached, since a wrong URL is then likelier than an outage. */
  static async connect(address: PostgresAddress): Promise<Database> {
    const pg = await loadPg()
    const config = {
      connectionString: address.url,
      fallback_application_name: 'stepbook',
      connectionTimeoutMillis: CONNECT_MS,
      keepAlive: true,
      keepAliveInitialDelayMillis: 10_000,
    }
    const client = new pg.Client(config).on('error', () => undefined)
    try {
      await client.connect()
      const { rows } = await client.query<{ commit: string; encoding: string }>(
        "select current_setting('synchronous_commit') as commit, current_setting('server_encoding') as encoding",
      )
      const [{ commit, encoding } = { commit: '', encoding: '' }] = rows
      if (encoding !== 'UTF8' && encoding !== 'SQL_ASCII') {
        throw new Refusal('bad_store', `${address.shown} has the encoding ${encoding}. Use a database in UTF8.`)
      }
      // With that off, a crash of the server would lose results that a flow has seen.
      return new Database(
        pg,
        commit === 'off' ? { ...config, connectionString: withSynchronousCommit(address.url) } : config,
        address,
      )
    } catch (error) {
      throw failureOf(error, address)
    } finally {
      await client.end()
    }
  }

  /** Tries again for a while if the database is away, unless the signal is aborted. */
  query<Row extends object>(text: string, values: unknown[] = [], signal?: AbortSignal): Promise<Row[]> {
    return this.retrying(text, values, PATIENCE_MS, signal)
  }

  /** For a run's owner: waits for as long as the database is away, which pauses the run. */
  queryPatiently<Row extends object>(text: string, values: unknown[] = []): Promise<Row[]> {
    return this.retrying(text, values, Infinity)
  }

  /** Idle connections do not keep the process alive, and one that breaks is replaced when it is next needed. */
  newPool(more: Pg.PoolConfig): Pg.Pool {
    const ignore = (): void => undefined
    const pool = new this.pg.Pool({ ...this.config, allowExitOnIdle: true, ...more })
    return pool.on('error', ignore).on('connect', (client) => client.on('error', ignore))
  }

  newClient(): Pg.Client {
    return new this.pg.Client(this.config).on('error', () => undefined)
  }

  private async retrying<Row extends object>(
    text: string,
    values: unknown[],
    maxRetryTime: number,
    signal?: AbortSignal,
  ): Promise<Row[]> {
    const name = this.statementNames.get(text) ?? `stepbook_${sha256(text).slice(0, 16)}`
    this.statementNames.set(text, name)
    // A link that is cut may report nothing. The limit grows, so that a statement which is only large gets through.
    const timeoutOf = (attempt: number): number => Math.min((this.address.leaseMs / 2) * 2 ** (attempt - 1), 600_000)
    let timeouts = 0
    const attempt = async (): Promise<Row[]> => {
      const query = { name, text, values, query_timeout: timeoutOf(timeouts + 1) }
      return (await this.pool.query<Row>(query)).rows
    }
    const shouldRetry = ({ error }: { error: Error }): boolean => {
      if (error.message === 'Query read timeout') timeouts++
      return isPassing(error) && !signal?.aborted
    }
    try {
      return await pRetry(attempt, { retries: Infinity, minTimeout: 50, maxTimeout: 1000, maxRetryTime, shouldRetry })
    } catch (error) {
      throw failureOf(error, this.address)
    }
  }
}

/** Of two `options` in a URL the last counts, so this one repeats the user's own. */
function withSynchronousCommit(url: string): string {
  const query = url.split('?')[1]
  const own = new URLSearchParams(query).get('options') ?? process.env.PGOPTIONS ?? ''
  return `${url}${query === undefined ? '?' : '&'}options=${encodeURIComponent(`${own} -c synchronous_commit=on`)}`
}

/** An error that the server did not send is the network's. */
function isPassing(error: unknown): boolean {
  return isObject(error) && 'severity' in error ? PASSING.test(codeOf(error) ?? '') : !(error instanceof RangeError)
}

/** Puts an error in the user's terms. It names the database without its password. */
export function failureOf(cause: unknown, { shown }: PostgresAddress): Refusal {
  if (cause instanceof Refusal) return cause
  const why = messageOf(cause) || codeOf(cause)
  return isPassing(cause)
    ? new Refusal('store_unreachable', `cannot reach ${shown}: ${why}. Check the URL, and that the server is up.`, {
        cause,
      })
    : new Refusal('store_refused', `${shown} has refused: ${why}.`, { cause })
}
