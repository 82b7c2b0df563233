import type Pg from 'pg'
import { sha256 } from '../../../formats/digest.js'
import type { Inbox, InboxItem, OwnInbox } from '../run-store.js'
import type { Database } from './database.js'
import type { Lease, Taken } from './lease.js'

const CHANNEL = 'stepbook_inbox'
/** A run that waits for no message is listened for only once it has lasted this long. Most are over by then. */
const LISTEN_AFTER_MS = 200
const RECONNECT_MS = 500

/** The item, the job for a worker and the notice to a live owner are one transaction. */
const ADD = `
  with item as (insert into stepbook.inbox (run, id_hash, line) values ($1, $2, $3) on conflict do nothing)
  update stepbook.runs set due_at = now(), changes = changes + 1 where id = $1
  returning stepbook.wake(runs), pg_notify('${CHANNEL}', id)`

const LIST = 'select line from stepbook.inbox where run = $1 order by position'

export function inboxOf(database: Database, run: string): Inbox {
  return {
    add: async (item) => void (await database.query(ADD, [run, sha256(item.id), JSON.stringify(item)])),
    count: async () => (await database.query('select from stepbook.inbox where run = $1', [run])).length,
    list: async () => itemsIn(await database.query(LIST, [run])),
  }
}

/** Each commit and each renewal of the lease says whether anything has come, so an inbox that stays empty is never read. */
export function ownInbox(database: Database, lease: Lease, taken: Taken, listener: InboxListener): OwnInbox {
  const { run } = lease
  let { changes } = taken
  let mayHaveItems = changes !== '0'
  let onChange: (() => void) | undefined
  const notice = (): void => {
    mayHaveItems = true
    onChange?.()
  }
  lease.onRenewed = (latest) => {
    if (latest !== changes) notice()
    changes = latest
  }

  return {
    list: async () => (mayHaveItems ? itemsIn(await database.queryPatiently(LIST, [run])) : []),
    remove: async (id) =>
      void (await database.query('delete from stepbook.inbox where run = $1 and id_hash = $2', [run, sha256(id)])),
    watch(callback) {
      onChange = callback
      let stop: (() => void) | undefined
      const hurry = (): void => void (stop ??= onChange && listener.listen(run, notice))
      const timer = setTimeout(hurry, LISTEN_AFTER_MS).unref()
      return {
        hurry,
        close() {
          onChange = undefined
          clearTimeout(timer)
          stop?.()
        },
      }
    },
  }
}

function itemsIn(rows: { line: string }[]): InboxItem[] {
  return rows.map(({ line }) => JSON.parse(line) as InboxItem)
}

/** The one connection on which a process hears of new items, for all of its runs. It does not keep the process alive. */
export class InboxListener {
  private readonly callbacks = new Map<string, () => void>()
  private client?: Pg.Client

  constructor(private readonly database: Database) {}

  /** Calls back now, for what came before, and then for each item. Returns a function that stops that. */
  listen(run: string, callback: () => void): () => void {
    this.callbacks.set(run, callback)
    if (this.client) callback()
    else void this.connect()
    return () => this.callbacks.get(run) === callback && this.callbacks.delete(run)
  }

  private async connect(): Promise<void> {
    const client = (this.client = this.database.newClient())
    client.on('notification', ({ payload = '' }) => this.callbacks.get(payload)?.())
    client.once('end', () => {
      const reconnect = (): void => (this.callbacks.size > 0 ? void this.connect() : (this.client = undefined))
      setTimeout(reconnect, RECONNECT_MS).unref()
    })
    try {
      await client.connect()
      await client.query(`listen ${CHANNEL}`)
      ;(client as Pg.Client & { unref(): void }).unref()
    } catch {
      void client.end()
    }
    for (const callback of this.callbacks.values()) callback()
  }
}
