import path from 'node:path'
import { setImmediate as nextTurn } from 'node:timers/promises'
import { DEFAULT_DIR, runFolder, runIds } from '../run/index.js'
import { byNewest, overviewOf, type Overview } from './overview.js'

/** Every run in `dir`, newest first: its status, its spend and any open questions. The default is `.stepbook`. */
export async function listRuns({ dir = DEFAULT_DIR }: { dir?: string } = {}): Promise<Overview[]> {
  const runs: Overview[] = []
  for (const id of runIds(dir)) {
    runs.push(overviewOf(id, runFolder(path.resolve(dir), id)))
    // Yield, so that a server stays responsive while many journals are read.
    await nextTurn()
  }
  return runs.sort(byNewest)
}
