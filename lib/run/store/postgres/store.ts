import type { BudgetJournal, BudgetRecord } from '../../../envelope.js'
import type { JournalRecord } from '../../state/index.js'
import { ValueStore } from '../../values/index.js'
import type { PostgresAddress } from '../address.js'
import { assertValidId, isValidId, noSuchRun, onlyMatch, runExists, runFolder } from '../layout.js'
import { headerIn, isOutline } from '../read.js'
import type { Inbox, LockedRun, RunStore, Status } from '../run-store.js'
import { statusFrom } from '../status.js'
import { budgetJournal, budgetsIn } from './budget.js'
import { Commits } from './commits.js'
import { Database } from './database.js'
import { inboxOf, InboxListener } from './inbox.js'
import { Lease } from './lease.js'
import { LockedRow, type Connection } from './locked-run.js'
import { PostgresQueue } from './queue.js'
import { journalName, LargeValues, parseLines, recordsAfter } from './records.js'
import { migrate } from './schema.js'

const ENDS = `
  select seq, stepbook.is_held(runs) as is_held,
    (select line from stepbook.records where run = id and records.seq = 1) as first,
    (select line from stepbook.records where run = id and records.seq = runs.seq) as last
  from stepbook.runs where id = $1 and seq > 0`

const REMOVE = `
  with records as (delete from stepbook.records where run = $1),
    large_values as (delete from stepbook.large_values where run = $1),
    inbox as (delete from stepbook.inbox where run = $1)
  delete from stepbook.runs where id = $1`

/** By URL. A process keeps one pool for each database, however many runs it has there. */
const connections = new Map<string, Promise<Connection>>()

/** Connects on first use, and makes or migrates the schema. `dir` is for the files that runs leave on this machine. */
export async function openPostgresStore(address: PostgresAddress, dir: string): Promise<RunStore> {
  const connect = async (): Promise<Connection> => {
    const database = await Database.connect(address)
    await migrate(database)
    return { database, commits: new Commits(database), listener: new InboxListener(database) }
  }
  const connection = connections.get(address.url) ?? connect()
  connections.set(address.url, connection)
  try {
    return new PostgresStore(await connection, dir)
  } catch (error) {
    connections.delete(address.url)
    throw error
  }
}

/** Keeps each run as rows: one for each line of its journal. docs/postgres.md describes the tables. */
class PostgresStore implements RunStore {
  readonly location: string
  readonly url: string
  private readonly database: Database

  constructor(
    private readonly connection: Connection,
    readonly dir: string,
  ) {
    this.database = connection.database
    this.location = this.database.address.shown
    this.url = this.database.address.url
  }

  ids(): Promise<string[]> {
    return this.list()
  }

  async list(): Promise<string[]> {
    return [...(await this.versions()).keys()]
  }

  async versions(): Promise<Map<string, { version: string; isHeld: boolean }>> {
    const sql =
      'select id, seq, stepbook.is_held(runs) as is_held from stepbook.runs where seq > 0 order by started_at desc'
    const rows = await this.database.query<{ id: string; seq: number; is_held: boolean }>(sql)
    return new Map(rows.map(({ id, seq, is_held: isHeld }) => [id, { version: `${seq} ${isHeld}`, isHeld }]))
  }

  async find(idOrPrefix: string, { exact = false } = {}): Promise<string> {
    if (await this.has(idOrPrefix)) return idOrPrefix
    if (exact || !isValidId(idOrPrefix)) throw noSuchRun(this.location, idOrPrefix)
    const sql = 'select id from stepbook.runs where starts_with(id, $1) and seq > 0 order by id limit 100'
    const rows = await this.database.query<{ id: string }>(sql, [idOrPrefix])
    return onlyMatch(
      this.location,
      idOrPrefix,
      rows.map(({ id }) => id),
    )
  }

  async assertFree(id: string): Promise<void> {
    assertValidId(id)
    if (await this.has(id)) throw runExists(this.location, id)
  }

  async read(id: string, after = 0): Promise<JournalRecord[]> {
    const pages: JournalRecord[][] = []
    for await (const page of recordsAfter(this.database, id, after)) pages.push(page)
    if (after === 0 && pages[0]?.length === 0) throw noSuchRun(this.location, id)
    return pages.flat()
  }

  async valuesOf(id: string, earlier?: ValueStore): Promise<ValueStore> {
    const values = earlier?.blobs instanceof LargeValues ? earlier.blobs : new LargeValues(this.database, id)
    return new ValueStore(await values.load())
  }

  async outlineOf(id: string): Promise<{ records: JournalRecord[]; status: Status }> {
    const { ends, isHeld } = await this.endsOf(id)
    const records = isOutline(ends) ? ends : await this.read(id)
    headerIn(records, journalName(this.database, id))
    return { records, status: statusFrom(records, this.folderOf(id), isHeld) }
  }

  async statusOf(id: string): Promise<Status> {
    const { ends, isHeld } = await this.endsOf(id)
    // Only these can follow a process's `end`, so after any other the last record tells all.
    const isEnough = !['warn', 'handoff', 'fork'].includes(ends.at(-1)?.type ?? '')
    return statusFrom(isEnough ? ends : await this.read(id), this.folderOf(id), isHeld)
  }

  async ownerOf(id: string): Promise<string | undefined> {
    const sql = 'select owner from stepbook.runs where id = $1 and stepbook.is_held(runs)'
    return (await this.database.queryPatiently<{ owner: string }>(sql, [id]))[0]?.owner
  }

  inboxOf(id: string): Inbox {
    return inboxOf(this.database, id)
  }

  create(id: string): Promise<LockedRun> {
    return this.lock(id, undefined)
  }

  open(id: string, take: (record: JournalRecord) => void): Promise<LockedRun> {
    return this.lock(id, take)
  }

  /** The newest run is found by its time. */
  markLatest(): void {}

  async remove(id: string): Promise<void> {
    await this.database.query(REMOVE, [id])
  }

  budget(name: string, period: string): BudgetJournal {
    return budgetJournal(this.database, name, period)
  }

  budgetsIn(periods: readonly string[]): Promise<BudgetRecord[]> {
    return budgetsIn(this.database, periods)
  }

  work(...[visit, options]: Parameters<RunStore['work']>): Promise<void> {
    return new PostgresQueue(this.database, visit, options).run()
  }

  /** With no `take`, the run must be a new one. */
  private async lock(id: string, take: ((record: JournalRecord) => void) | undefined): Promise<LockedRun> {
    const { database, connection } = this
    const lease = new Lease(database, id)
    const taken = await lease.take(!take)
    try {
      if (!taken || (take && taken.seq === 0)) throw noSuchRun(this.location, id)
      if (!take && taken.seq > 0) throw runExists(this.location, id)
      const values = new LargeValues(database, id)
      if (take) {
        for await (const page of recordsAfter(database, id, 0)) page.forEach((record) => take(record))
        await values.load()
      }
      return new LockedRow(connection, lease, taken, values, this.folderOf(id))
    } catch (error) {
      await lease.release('as before')
      throw error
    }
  }

  private async has(id: string): Promise<boolean> {
    const sql = 'select from stepbook.runs where id = $1 and seq > 0'
    return isValidId(id) && (await this.database.query(sql, [id])).length > 0
  }

  private async endsOf(id: string): Promise<{ ends: JournalRecord[]; isHeld: boolean }> {
    const [row] = await this.database.query<{ seq: number; is_held: boolean; first: string; last: string }>(ENDS, [id])
    if (!row) throw noSuchRun(this.location, id)
    const name = journalName(this.database, id)
    const last = row.seq > 1 ? parseLines([row.last], row.seq - 1, name) : []
    return { ends: [...parseLines([row.first], 0, name), ...last], isHeld: row.is_held }
  }

  private folderOf(id: string): string {
    return runFolder(this.dir, id)
  }
}
