import { setImmediate as nextTurn } from 'node:timers/promises'
import type { Database } from './database.js'

/** Commits are grouped up to about this size, so that a large one does not hold up the others. */
const GROUP_CHARACTERS = 1_000_000

/** A run's part changes nothing unless its owner has the lease and the journal is as long as it thinks. So it can be repeated. */
const COMMIT = `
  with run as (
    update stepbook.runs set seq = seq + part.count, lease_until = now() + $1 * interval '1 ms', machine = coalesce(part.machine, runs.machine),
      flow = coalesce(part.flow, runs.flow), started_at = coalesce(started_at, part.at)
    from unnest($2::text[], $3::text[], $4::int[], $5::int[], $6::text[], $7::text[], $8::text[])
      as part(id, owner, after, count, machine, flow, at)
    where runs.id = any($2) and runs.id = part.id and runs.owner = part.owner and runs.seq = part.after
    returning runs.id, runs.owner, changes
  ), added as (
    insert into stepbook.records
    select id, seq, line from unnest($9::text[], $10::int[], $11::text[]) as record(owner, seq, line) join run using (owner)
  )
  select owner, changes from run`

const LOOK_UP = 'select changes from stepbook.runs where id = $1 and owner = $2 and seq = $3'

/** Lines for one run's journal, to follow line number `after`. */
interface Commit {
  run: string
  owner: string
  after: number
  lines: string[]
  /** Where the run is and what its flow is, if these lines say so, and the time of the first. */
  machine: string | undefined
  flow: string | undefined
  at: string | undefined
}

/** Commits the lines of all the runs that are ready in the same turn of the event loop in one statement. */
export class Commits {
  private group?: { commits: Commit[]; characters: number; done: Promise<Map<string, string>> }

  constructor(private readonly database: Database) {}

  /** Returns the run's count of changes, or nothing if another owner has the run. */
  async add(commit: Commit): Promise<string | undefined> {
    const { run, owner, after, lines } = commit
    const characters = lines.reduce((sum, { length }) => sum + length, 0)
    if (!this.group || this.group.characters + characters > GROUP_CHARACTERS) {
      const commits: Commit[] = []
      this.group = { commits, characters: 0, done: nextTurn().then(() => this.send(commits)) }
    }
    this.group.commits.push(commit)
    this.group.characters += characters
    const changes = (await this.group.done).get(owner)
    if (changes !== undefined) return changes
    // An earlier attempt may have been committed, and only its reply lost.
    const [row] = await this.database.queryPatiently<{ changes: string }>(LOOK_UP, [run, owner, after + lines.length])
    return row?.changes
  }

  private async send(commits: Commit[]): Promise<Map<string, string>> {
    if (this.group?.commits === commits) this.group = undefined
    const rows = await this.database.queryPatiently<{ owner: string; changes: string }>(COMMIT, [
      this.database.address.leaseMs,
      commits.map(({ run }) => run),
      commits.map(({ owner }) => owner),
      commits.map(({ after }) => after),
      commits.map(({ lines }) => lines.length),
      commits.map(({ machine }) => machine),
      commits.map(({ flow }) => flow),
      commits.map(({ at }) => at),
      commits.flatMap(({ owner, lines }) => lines.map(() => owner)),
      commits.flatMap(({ after, lines }) => lines.map((_, index) => after + index + 1)),
      commits.flatMap(({ lines }) => lines),
    ])
    return new Map(rows.map(({ owner, changes }) => [owner, changes]))
  }
}
