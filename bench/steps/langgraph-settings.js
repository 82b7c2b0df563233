import path from 'node:path'
import { SqliteSaver } from '@langchain/langgraph-checkpoint-sqlite'

/** `sync` is the most durable of LangGraph's three modes: it waits for each checkpoint before it continues. */
export const CONFIG = { configurable: { thread_id: 'bench' }, durability: 'sync', recursionLimit: 1e6 }

/** SQLite's own settings are left as the checkpointer makes them. */
export function checkpointerIn(folder) {
  return SqliteSaver.fromConnString(path.join(folder, 'checkpoints.sqlite'))
}
