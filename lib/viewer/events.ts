import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises'
import type { Runs } from './runs.js'
import type { RunEvent } from './shapes.js'
import { RowChanges } from './views/rows.js'
import { graphView, runView } from './views/run.js'

const POLL_MS = 80
/** A graph is folded from every step, so a big one is redrawn less often: in a fifth of the time at most. */
const GRAPH_REST = 4

/** All of a run, and then each change. It ends if the journal is replaced, and the reader should then start again. */
export async function* eventsOf(runs: Runs, id: string, isWanted: () => boolean): AsyncGenerator<RunEvent> {
  const changes = new RowChanges()
  const sent = { run: '', graph: '' }
  let graphDue = 0
  for (let first; isWanted(); await sleep(POLL_MS)) {
    const reading = await runs.read(id)
    if (reading.records !== (first ??= reading.records)) return
    const version = `${reading.records.length} ${reading.status} ${reading.damage}`

    if (sent.run !== version) {
      sent.run = version
      const run = runView(reading)
      for (const rows of changes.batches(reading)) {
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
      const data = graphView(reading)
      graphDue = performance.now() + (performance.now() - began) * GRAPH_REST
      yield { event: 'graph', data }
    }
  }
}
