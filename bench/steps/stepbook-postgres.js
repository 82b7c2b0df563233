import { listRuns } from '../../dist/index.js'
import { open as openIn } from './stepbook.js'

export async function open({ folder, databaseUrl }, work) {
  // Connects, and makes the schema.
  await listRuns({ store: databaseUrl })
  return openIn({ folder, store: databaseUrl }, work)
}
