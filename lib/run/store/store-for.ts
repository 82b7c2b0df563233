import path from 'node:path'
import { assertFolder, parseAddress } from './address.js'
import { FolderStore } from './folder-store.js'
import { DEFAULT_DIR } from './layout.js'
import type { RunStore, StoreOptions } from './run-store.js'

/** The store that a run's options name. The code for PostgreSQL is loaded only if they name that. */
export async function storeFor({ dir = DEFAULT_DIR, store }: StoreOptions): Promise<RunStore> {
  assertFolder(dir)
  if (store === undefined) return new FolderStore(dir)
  const address = parseAddress(store)
  const { openPostgresStore } = await import('./postgres/index.js')
  return openPostgresStore(address, path.resolve(dir))
}
