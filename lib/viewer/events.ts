import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises'
import type { Runs } from './runs.js'
import type { RunEvent } from './api-types.js'
import { RowChanges } from './views/rows.js'
import { graphView, runView } from './views/run.js'
import { storeView } from './views/store.js'

const POLL_MS = 80
/** The inbox and a shared budget change with no record in this run's journal. */
const STORE_POLL_MS = 500
/** Building a graph visits every step, so a big one is rebuilt less often: for at most a fifth of the time. */
const GRAPH_PAUSE_FACTOR = 4

/** All of a run, and then each change. It ends if the journal is replaced, and the reader should then start again. */
export async function* eventsOf(runs: Runs, id: string, isWanted: () => boolean): AsyncGenerator<RunEvent> {
  const changes = new RowChanges()
  const sent = { run: '', graph: '', store: '' }
  let [graphDue, storeDue] = [0, 0]
  for (let first; isWanted(); await sleep(POLL_MS)) {
    const liveRun = await runs.read(id)
    if (liveRun.records !== (first ??= liveRun.records)) return
    const version = `${liveRun.records.length} ${liveRun.status} ${liveRun.damage}`

    if (sent.run !== version) {
      sent.run = version
      const run = runView(liveRun)
      for (const rows of changes.batches(liveRun)) {
        yield { event: 'rows', data: rows }
        // The socket is written to only between turns.
        await nextTurn()
      }
      yield { event: 'run', data: run }
      // Let that reach the page before the graph holds up the thread.
      await sleep(1)
    }
    if (sent.graph !== version && performance.now() >= graphDue) {
      sent.graph = version
      const began = performance.now()
      const data = graphView(liveRun)
      graphDue = performance.now() + (performance.now() - began) * GRAPH_PAUSE_FACTOR
      yield { event: 'graph', data }
    }
    if (performance.now() >= storeDue) {
      const data = await storeView(runs.store, id, liveRun)
      storeDue = performance.now() + STORE_POLL_MS
      const json = JSON.stringify(data)
      if (sent.store !== json) yield { event: 'store', data }
      sent.store = json
    }
  }
}
