import { periodOf } from '../../envelope.js'
import { messageOf } from '../../errors.js'
import { maskText } from '../../formats/secrets.js'
import type { LiveRun } from '../../inspect/index.js'
import type { InboxItem, RunStore } from '../../run/index.js'
import type { Message, StoreView } from '../api-types.js'
import { Truncator } from './truncator.js'

const MAX_UNREAD = 100

/** A fault in the inbox or the budget is reported in its place, so that all the rest still shows. */
export async function storeView(store: RunStore, id: string, liveRun: LiveRun): Promise<StoreView> {
  let fault: string | undefined
  const report = (error: unknown): undefined => void (fault ??= maskText(messageOf(error)))
  const items = (await store.inboxOf(id).list().catch(report)) ?? []
  const budget = await budgetOf(store, liveRun).catch(report)
  // An item is removed only some time after the journal has it.
  const unread = items.filter((item) => !liveRun.history.messageIds.has(item.id))
  const messages = unread.filter((item) => item.type === 'message')
  return {
    unread: messages.slice(0, MAX_UNREAD).map((item) => unreadMessage(liveRun, item)),
    unread_names: messages.map(({ name }) => name),
    answered: unread.flatMap((item) => (item.type === 'answer' ? item.step : [])),
    is_stopping: liveRun.status === 'running' && unread.some(({ type }) => type === 'interrupt' || type === 'cancel'),
    budget,
    fault,
  }
}

function unreadMessage({ read }: LiveRun, item: Extract<InboxItem, { type: 'message' }>): Message {
  const value = new Truncator().value(() => ('text' in item ? item.text : read(item.value)))
  return { id: item.id, name: item.name, state: 'unread', at: item.at, value }
}

async function budgetOf(store: RunStore, { settings }: LiveRun): Promise<StoreView['budget']> {
  const ceiling = settings.envelope.shared_budget
  if (!ceiling) return undefined
  const last = await store.budget(ceiling.name, periodOf(ceiling.per, Date.now())).last()
  return { ...ceiling, spent_usd: last?.total_spent_usd ?? 0, reserved_usd: last?.total_reserved_usd ?? 0 }
}
