import fs from 'node:fs'
import os from 'node:os'
import { setImmediate as nextTurn } from 'node:timers/promises'
import { isFinal, stamp, type Entry, type JournalRecord } from '../../state/index.js'
import { ValueStore } from '../../values/index.js'
import { dirOf } from '../layout.js'
import type { JournalListener, JournalWriter, LockedRun, OwnInbox } from '../run-store.js'
import type { Database } from './database.js'
import { ownInbox, type InboxListener } from './inbox.js'
import type { Lease, Taken } from './lease.js'
import type { LargeValues } from './records.js'

/** It changes nothing unless this owner has the lease and the journal is as long as it thinks, so it can be repeated. */
const COMMIT = `
  with run as (
    update stepbook.runs set seq = seq + cardinality($4::text[]), lease_until = now() + $5 * interval '1 ms', machine = $6,
      flow = coalesce($7, flow), started_at = coalesce(started_at, $8)
    where id = $1 and owner = $2 and seq = $3
    returning id
  ), added as (
    insert into stepbook.records select id, $3 + number, line from run, unnest($4::text[]) with ordinality as new(line, number)
  )
  select from run`

const SAVE_VALUE = `
  insert into stepbook.large_values select id, $3, $4 from stepbook.runs where id = $1 and owner = $2 on conflict do nothing`

/** A run in the database, while this process has its lease. */
export class LockedRow implements LockedRun {
  readonly values: ValueStore
  readonly inbox: OwnInbox
  readonly warnings = []
  readonly token: string
  readonly wasAbandoned: boolean
  readonly previousMachine?: string

  private readonly machine: string
  /** How many records are committed, and whether the last of them that this owner wrote has ended the run for good. */
  private seq: number
  private visit: 'now' | 'never' | 'as before' = 'as before'

  constructor(
    private readonly database: Database,
    private readonly lease: Lease,
    taken: Taken,
    private readonly largeValues: LargeValues,
    listener: InboxListener,
    readonly folder: string,
  ) {
    this.values = new ValueStore(largeValues)
    this.inbox = ownInbox(database, lease, taken.changes, listener)
    this.token = lease.token
    this.wasAbandoned = taken.was_abandoned
    this.seq = taken.seq
    this.machine = `${os.hostname()}:${dirOf(folder)}`
    if (taken.machine !== null && taken.machine !== this.machine) this.previousMachine = taken.machine
  }

  openJournal({ onCommit }: JournalListener): JournalWriter {
    let { seq } = this
    let batch: JournalRecord[] = []
    let latest = Promise.resolve()
    const commit = async (): Promise<void> => {
      await nextTurn()
      const records = batch
      batch = []
      await this.commit(records)
      onCommit?.(records)
    }
    return {
      append(entry) {
        const [record] = [...stamp([entry], seq++)] as [JournalRecord]
        if (batch.push(record) === 1) latest = latest.then(commit)
        return record
      },
      committed: () => latest,
      close: () => latest,
    }
  }

  async appendAll(entries: readonly (Entry & { at?: string })[]): Promise<void> {
    await this.commit([...stamp(entries, this.seq)])
  }

  /** A crash leaves nothing half done. */
  async tidy(): Promise<void> {}

  keepAlive(onLost: (error: Error) => void): void {
    this.lease.whenLost(onLost)
  }

  assertHeld(): void {
    this.lease.assertHeld()
  }

  async release(): Promise<void> {
    // Most runs leave no file on the machine, and should leave no folder. This fails for one that has.
    await fs.promises.rmdir(this.folder).catch(() => undefined)
    await this.lease.release(this.visit)
  }

  private async commit(records: JournalRecord[]): Promise<void> {
    const { database, lease, seq } = this
    const owner = [lease.run, lease.token]
    const lines = records.map((record) => JSON.stringify(record))
    for (const [hash, content] of this.largeValues.unsaved.splice(0)) {
      await database.queryPatiently(SAVE_VALUE, [...owner, hash, content])
    }

    const flow = records.findLast((record) => typeof record.flow === 'string')?.flow
    const sentAt = performance.now()
    const values = [...owner, seq, lines, database.address.leaseMs, this.machine, flow, records[0]?.at]
    if ((await database.queryPatiently(COMMIT, values)).length > 0) lease.noteRenewed(sentAt)
    else {
      // An earlier attempt may have been committed, and only its reply lost.
      const sql = 'select from stepbook.runs where id = $1 and owner = $2 and seq = $3'
      if ((await database.queryPatiently(sql, [...owner, seq + lines.length])).length === 0) throw lease.lose()
    }
    this.seq += lines.length
    const end = records.findLast((record) => record.type === 'end')
    if (this.visit !== 'never') this.visit = isFinal(end?.status) ? 'never' : 'now'
    // The reply may have waited out a pause, and the flow would start its next step on it.
    await lease.confirm()
  }
}
