import { createContext } from 'preact'
import { StepbookError } from '../../errors.js'
import type { LogPiece, RunEvent, Snapshot, StepView } from '../api-types.js'
import { get, listen, runPath } from './api.js'

/** Where a run's page gets what it shows: the server, or the file that the page is in. */
export interface Source {
  isLive: boolean
  watch: (run: string, onEvent: (event: RunEvent) => void, signal: AbortSignal) => Promise<void>
  step: (run: string, id: string, whole: boolean) => Promise<StepView>
  log: (run: string, id: string, from?: number) => Promise<LogPiece>
}

export const SERVER: Source = {
  isLive: true,
  watch: (run, onEvent, signal) => listen(runPath(run, '/events'), onEvent, signal),
  step: (run, id, whole) => get(runPath(run, '/step'), { id, whole: whole ? '' : undefined }),
  log: (run, id, from) => get(runPath(run, '/log'), { id, from: from?.toString() }),
}

export function snapshotSource({ run, rows, graph, steps, logs }: Snapshot): Source {
  const found = <Item>(item: Item | undefined): Promise<Item> => {
    const message = `this file does not hold that step. See it with "stepbook show ${run.id} STEP".`
    return item ? Promise.resolve(item) : Promise.reject(new StepbookError('left_out', message))
  }
  return {
    isLive: false,
    watch(_run, onEvent) {
      onEvent({ event: 'rows', data: rows })
      onEvent({ event: 'run', data: run })
      onEvent({ event: 'graph', data: graph })
      return new Promise(() => undefined)
    },
    step: (_run, id) => found(steps.find((step) => step.id === id)),
    log: (_run, id) => found(logs.find(([step]) => step === id)?.[1]),
  }
}

export const SourceContext = createContext(SERVER)
