import { isObject } from '../formats/json.js'
import { shellWord } from '../formats/phrases.js'
import { overviewFrom, overviewOf, type LiveRun } from '../inspect/index.js'
import { History, WRAP_FLOW, type LoadedRun, type RunStore } from '../run/index.js'
import type { ListedRun } from './list-types.js'
import { runView } from './views/run.js'
import { receiversOf, wakeTimeOf } from './waits.js'

/** A run that no process has. Its journal is read whole only if its steps have to be counted. */
export function listedStoppedRun(store: RunStore, id: string): Promise<ListedRun> {
  return overviewOf(store, id, async (run) => {
    const isWhole = run.records.length === run.records.at(-1)?.seq
    if (isWhole || run.settings.envelope.max_steps === undefined) return listedRun(id, run)
    return listedRun(id, { ...run, history: new History(await store.read(id)) })
  })
}

/** A run that a process has, or had a moment ago. */
export function listedLiveRun(id: string, liveRun: LiveRun): ListedRun {
  const { spend, status, questions } = runView(liveRun)
  const listed = { ...listedRun(id, liveRun), spend }
  return status === 'running' ? { ...listed, asking: questions[0]?.id, wakes_at: wakeTimeOf(liveRun.history) } : listed
}

function listedRun(id: string, run: Omit<LoadedRun, 'read' | 'values'>): ListedRun {
  const { header, history, settings } = run
  const names = receiversOf(run).map(({ name }) => name)
  const argv = header.flow === WRAP_FLOW && isObject(header.input) ? header.input.argv : undefined
  return {
    ...overviewFrom(id, run),
    receiving: names.length > 0 ? names : undefined,
    step_count: settings.envelope.max_steps === undefined ? undefined : history.root.steps,
    breached: history.end?.breach?.cap,
    command: Array.isArray(argv) ? argv.map(String).map(shellWord).join(' ') : undefined,
  }
}
