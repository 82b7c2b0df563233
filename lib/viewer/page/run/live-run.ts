import { useContext, useLayoutEffect, useState } from 'preact/hooks'
import { StepbookError } from '../../../errors.js'
import type { Row, RunEvent, RunView, State, StoreView } from '../../api-types.js'
import { pause, useVisible } from '../hooks.js'
import { SourceContext } from '../source.js'

const RETRY_MS = 1000

interface LiveRunState {
  run?: RunView
  /** By id, in the order of their calls. It changes in place, and `run` is then a new object. */
  rows: ReadonlyMap<string, Row>
  graph?: State
  /** Absent in an exported page. */
  store?: StoreView
  error?: unknown
}

/** Follows a run while the page can be seen. A browser allows one server six streams, which hidden tabs must not use up. */
export function useLiveRun(id: string): LiveRunState {
  const source = useContext(SourceContext)
  const [state, setState] = useState<LiveRunState>({ rows: new Map() })
  const isWanted = useVisible() || !source.isLive

  async function follow(signal: AbortSignal): Promise<void> {
    const update = (change: Partial<LiveRunState>): void => setState((last) => ({ ...last, ...change }))
    for (; !signal.aborted; await pause(RETRY_MS)) {
      const rows = new Map<string, Row>()
      const onEvent = ({ event, data }: RunEvent): void => {
        if (event === 'rows') for (const row of data) rows.set(row.id, row)
        if (event === 'run') update({ run: data, rows: withBreach(rows, data), error: undefined })
        if (event === 'graph') update({ graph: data })
        if (event === 'store') update({ store: data })
        if (event === 'fault') throw new StepbookError(data.code, data.message)
      }
      await source.watch(id, onEvent, signal).catch((error: unknown) => signal.aborted || update({ error }))
    }
  }

  // A plain effect would wait for the first paint, while the server could be reading.
  useLayoutEffect(() => {
    const controller = new AbortController()
    if (isWanted) void follow(controller.signal)
    return () => controller.abort()
  }, [id, isWanted])
  return state
}

/** Marks the step at which the envelope stopped the run. One that it rejected has no record, and so no row till now. */
function withBreach(rows: ReadonlyMap<string, Row>, run: RunView): ReadonlyMap<string, Row> {
  const { status, step: id, reason, sittings, now } = run
  if (status !== 'aborted' || !id) return rows
  const at = sittings.at(-1)?.to ?? now
  const row = rows.get(id) ?? { id, kind: '', status: 'unfinished', start: at, end: at, seconds: 0 }
  return new Map(rows).set(id, { ...row, outcome: 'aborted', note: reason })
}
