import { messageIdIn, type History, type JournalRecord } from '../state/index.js'
import type { InboxItem, OwnInbox } from '../store/index.js'

/** A message or an answer. */
export type Delivery = Extract<InboxItem, { type: 'message' | 'answer' }>

/**
 * The owner's side of a run's inbox. An item stays there until a record with its id is committed. So a crash loses
 * none, and the ids in the journal keep any from being taken twice.
 */
export class Mailbox {
  private items: InboxItem[] = []
  /** What a test has sent, which the store never sees. */
  private readonly local: InboxItem[] = []
  private readonly taken: Set<string>
  private watch?: ReturnType<OwnInbox['watch']>
  private latestRead: Promise<void> = Promise.resolve()
  private isReadQueued = false
  private removals: Promise<unknown> = Promise.resolve()
  private onChange?: () => void

  private constructor(
    private readonly inbox: OwnInbox,
    private readonly history: History,
  ) {
    this.taken = new Set(history.messageIds)
  }

  /** Reads the inbox of a run that has just been locked. A new run's is empty. */
  static async open(inbox: OwnInbox, history: History): Promise<Mailbox> {
    const mailbox = new Mailbox(inbox, history)
    if (history.segments === 0) return mailbox
    await mailbox.read()
    for (const item of mailbox.unread) {
      // That was meant for a process which has ended since.
      if (item.type === 'interrupt') mailbox.discard(item)
      const question = item.type === 'answer' ? history.get(item.step) : undefined
      if (question) question.hasUnreadAnswer = true
    }
    return mailbox
  }

  /** What has come and has not been taken, oldest first. */
  get unread(): InboxItem[] {
    return [...this.items, ...this.local].filter(({ id }) => !this.taken.has(id))
  }

  get isEmpty(): boolean {
    return this.items.length + this.local.length === 0
  }

  /** Calls back after each look at the inbox, until the signal is aborted. */
  listen(onChange: () => void, onFault: (error: unknown) => void, until: AbortSignal): void {
    if (until.aborted) return
    this.onChange = onChange
    this.watch = this.inbox.watch(() => void this.read().then(onChange, onFault))
    until.addEventListener('abort', () => this.watch?.close())
  }

  /** Has new items noticed at once, since a step is waiting for one. */
  hurry(): void {
    this.watch?.hurry()
  }

  /** Resolves once all that was added before this call is in `unread`. */
  read(): Promise<void> {
    if (this.isReadQueued) return this.latestRead
    this.isReadQueued = true
    const read = async (): Promise<void> => {
      this.isReadQueued = false
      this.items = await this.inbox.list()
      // A repeated key, or an item that an owner journaled just before it died.
      for (const { id } of this.items) if (this.history.messageIds.has(id)) this.remove(id)
    }
    return (this.latestRead = this.latestRead.then(read, read))
  }

  addForTest(item: InboxItem): void {
    this.local.push(item)
    this.onChange?.()
  }

  /** Claims an item for a record that is about to be written. Returns false if another has. */
  take({ id }: InboxItem): boolean {
    return !this.taken.has(id) && Boolean(this.taken.add(id))
  }

  /** Removes an item that needs no record. */
  discard(item: InboxItem): void {
    if (this.take(item)) this.remove(item.id)
  }

  noteCommitted(record: JournalRecord): void {
    const id = messageIdIn(record)
    if (id === undefined) return
    this.history.messageIds.add(id)
    this.remove(id)
  }

  /** Waits for the removals that have begun. */
  async close(): Promise<void> {
    await this.removals
  }

  /** One that fails does no harm: the next owner tries again. */
  private remove(id: string): void {
    this.removals = this.removals.then(() => this.inbox.remove(id)).catch(() => undefined)
  }
}
