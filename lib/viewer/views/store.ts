import { periodOf } from '../../envelope.js'
import { messageOf } from '../../errors.js'
import { maskText } from '../../formats/secrets.js'
import type { LiveRun } from '../../inspect/index.js'
import type { RunStore } from '../../run/index.js'
import type { StoreView } from '../api-types.js'
import { unreadMessages } from './messages.js'

const MAX_UNREAD = 100

/** A fault in the inbox or the budget is reported in their place, so that the run itself still shows. */
export async function storeView(store: RunStore, id: string, liveRun: LiveRun): Promise<StoreView> {
  try {
    const inbox = await store.inboxOf(id).list()
    const unread = unreadMessages(liveRun, inbox)
    return { unread: unread.slice(0, MAX_UNREAD), unread_count: unread.length, budget: await budgetOf(store, liveRun) }
  } catch (error) {
    return { unread: [], unread_count: 0, fault: maskText(messageOf(error)) }
  }
}

async function budgetOf(store: RunStore, { settings }: LiveRun): Promise<StoreView['budget']> {
  const ceiling = settings.envelope.shared_budget
  if (!ceiling) return undefined
  const last = await store.budget(ceiling.name, periodOf(ceiling.per, Date.now())).last()
  return { ...ceiling, spent_usd: last?.total_spent_usd ?? 0, reserved_usd: last?.total_reserved_usd ?? 0 }
}
