import { Refusal } from '../../../errors.js'
import { failureOf, type Database } from './database.js'
import { loadQueue, quietLogger } from './peers.js'

/** The queue has a schema of its own, apart from any graphile-worker that the application uses itself. */
export const QUEUE_SCHEMA = 'stepbook_queue'

/** Each brings the schema to its next version. Add to the list, and never change one that has been released. */
const MIGRATIONS = [
  `
  create schema if not exists stepbook;
  create table stepbook.version (version integer not null);
  insert into stepbook.version values (0);

  create table stepbook.runs (
    id text primary key,
    -- How many records it has. A run exists from its first.
    seq integer not null default 0,
    flow text,
    started_at text,
    -- The token of the lease, and its end. That is null once a worker has found it expired.
    owner text,
    lease_until timestamptz,
    holder jsonb,
    -- Where it was last written from.
    machine text,
    -- When a worker should look at it, and how often a reason for that has come.
    due_at timestamptz,
    changes bigint not null default 0
  );
  create index on stepbook.runs (due_at) where due_at is not null;
  create index on stepbook.runs (id) where owner is not null;

  create table stepbook.records (
    run text not null,
    seq integer not null,
    line text not null,
    primary key (run, seq)
  );
  create table stepbook.large_values (
    run text not null,
    hash text not null,
    content bytea not null,
    primary key (run, hash)
  );
  create table stepbook.inbox (
    run text not null,
    id_hash text not null,
    position bigint generated always as identity,
    line text not null,
    primary key (run, id_hash)
  );
  create table stepbook.shared_budgets (
    period text not null,
    name text not null,
    seq integer not null,
    line text not null,
    primary key (period, name, seq)
  );

  -- No lease could be renewed while the server was down, so each has its full length again when that starts.
  create function stepbook.is_held(run stepbook.runs) returns boolean language sql stable as $$
    select coalesce(
      run.lease_until > now() or run.lease_until is not null
        and pg_postmaster_start_time() + (run.holder->>'lease_ms')::float8 * interval '1 ms' > now(),
      false)
  $$;

  -- A run has one job at most, which this moves. It is flagged with the flow and where that was last found, so that a
  -- worker which lacks the flow can skip all such jobs.
  create function stepbook.wake(run stepbook.runs) returns void language sql as $$
    select from ${QUEUE_SCHEMA}.add_job('visit', json_build_object('run', run.id),
      run_at => run.due_at, max_attempts => 1, job_key => run.id, flags => array[concat(run.flow, ' ', run.machine)])
    where run.due_at is not null and run.seq > 0
  $$;
  `,
]

/** Makes the schema, or brings it up to date. Any number of processes may do so at once. */
export async function migrate(database: Database): Promise<void> {
  const { address } = database
  if (assertKnown(await versionOf(database), address.shown) === MIGRATIONS.length) return
  const queue = await loadQueue()
  const client = database.newClient()
  try {
    await client.connect()
    // It is released when the connection ends.
    await client.query("select pg_advisory_lock(hashtext('stepbook.migrate'))")
    await queue.runMigrations({ pgPool: database.pool, schema: QUEUE_SCHEMA, logger: quietLogger(queue) })
    for (let version = assertKnown(await versionOf(database), address.shown); version < MIGRATIONS.length; version++) {
      // The statements of one query are one transaction.
      await client.query(`${MIGRATIONS[version]}; update stepbook.version set version = ${version + 1}`)
    }
  } catch (error) {
    throw failureOf(error, address)
  } finally {
    await client.end()
  }
}

async function versionOf(database: Database): Promise<number> {
  const tables = await database.query(
    "select from pg_catalog.pg_tables where schemaname = 'stepbook' and tablename = 'version'",
  )
  const [row] =
    tables.length > 0 ? await database.query<{ version: number }>('select version from stepbook.version') : []
  return row?.version ?? 0
}

function assertKnown(version: number, shown: string): number {
  if (version <= MIGRATIONS.length) return version
  const fact = `${shown} has schema version ${version}, which is newer than the ${MIGRATIONS.length} that this Stepbook knows`
  throw new Refusal('newer_format', `${fact}. Nothing was changed. Upgrade Stepbook.`)
}
