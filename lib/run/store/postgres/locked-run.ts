import os from 'node:os'
import { setImmediate as nextTurn } from 'node:timers/promises'
import { isFinal, stamp, type Entry, type JournalRecord } from '../../state/index.js'
import { ValueStore } from '../../values/index.js'
import { createFolder, dirOf } from '../layout.js'
import type { JournalListener, JournalWriter, LockedRun, OwnInbox } from '../run-store.js'
import type { Commits } from './commits.js'
import type { Database } from './database.js'
import { ownInbox, type InboxListener } from './inbox.js'
import type { Lease, Taken } from './lease.js'
import type { LargeValues } from './records.js'

const SAVE_VALUE = `
  insert into stepbook.large_values select id, $3, $4 from stepbook.runs where id = $1 and owner = $2 on conflict do nothing`

/** What all of a process's runs in one database share. */
export interface Connection {
  database: Database
  commits: Commits
  listener: InboxListener
}

/** A run in the database, while this process has its lease. */
export class LockedRow implements LockedRun {
  readonly values: ValueStore
  readonly inbox: OwnInbox
  readonly warnings = []
  readonly token: string
  readonly wasAbandoned: boolean
  readonly previousMachine?: string

  private readonly machine: string
  /** How many records are committed. */
  private seq: number
  /** When a worker should look at the run once it is released. */
  private visit: 'now' | 'never' | 'as before' = 'as before'
  private hasFolder = false

  constructor(
    private readonly connection: Connection,
    private readonly lease: Lease,
    taken: Taken,
    private readonly largeValues: LargeValues,
    readonly folder: string,
  ) {
    this.values = new ValueStore(largeValues)
    this.inbox = ownInbox(connection.database, lease, taken, connection.listener)
    this.token = lease.token
    this.wasAbandoned = taken.was_abandoned
    this.seq = taken.seq
    this.machine = `${os.hostname()}:${dirOf(folder)}`
    if (taken.machine !== null && taken.machine !== this.machine) this.previousMachine = taken.machine
  }

  /** Most runs leave no file on the machine, which may have no disk that can be written. */
  createFolder(): void {
    if (!this.hasFolder) createFolder(dirOf(this.folder), this.folder)
    this.hasFolder = true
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

  keepAlive(onLost: (error: Error) => void, onInDoubt?: (error: Error) => void): void {
    Object.assign(this.lease, { onLost, onInDoubt })
  }

  assertHeld(): void {
    this.lease.assertHeld()
  }

  async release(): Promise<void> {
    await this.lease.release(this.visit)
  }

  private async commit(records: JournalRecord[]): Promise<void> {
    const {
      connection: { database, commits },
      lease,
    } = this
    const { run, token: owner } = lease
    const lines = records.map((record) => JSON.stringify(record))
    for (const [hash, content] of this.largeValues.unsaved.splice(0)) {
      await database.queryPatiently(SAVE_VALUE, [run, owner, hash, content])
    }

    const flow = records.map((record) => record.flow).findLast((each) => typeof each === 'string')
    // A warning that a worker adds does not make this the machine that has the run's files.
    const machine = records.some(({ type }) => ['run', 'resume', 'handoff'].includes(type)) ? this.machine : undefined
    const sentAt = performance.now()
    const changes = await commits.add({
      run,
      owner,
      after: this.seq,
      lines,
      machine,
      flow,
      at: records[0]?.at,
    })
    if (changes === undefined) throw lease.lose()
    lease.noteRenewed(sentAt, changes)
    this.seq += lines.length
    const end = records.findLast((record) => record.type === 'end')
    if (this.visit !== 'never') this.visit = isFinal(end?.status) ? 'never' : 'now'
    // The reply may have waited out a pause, and the flow would start its next step on it.
    await lease.confirm()
  }
}
