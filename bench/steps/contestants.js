import path from 'node:path'

/**
 * Each module exports `open({ folder, databaseUrl }, work)`, which returns those of `sequential`, `parallel`, `manyRuns`, `resume`
 * and `close` that it has. `resume` takes up a `sequential` run that was killed.
 */
function contestant(label, module, traits) {
  return { label, module, trial: path.join(import.meta.dirname, 'trial.js'), ...traits }
}

export const FLOOR = contestant('Bare append and `fdatasync`', './floor.js')
export const ATOMIC_COMMIT = contestant('Bare atomic commit', './atomic-commit.js')
export const STEPBOOK = contestant('Stepbook', './stepbook.js')
export const STEPBOOK_ON_POSTGRES = contestant('Stepbook', './stepbook-postgres.js', { needsPostgres: true })
export const DBOS = contestant('DBOS', './dbos.js', { needsPostgres: true })
export const PEERS = [
  contestant('LangGraph, functional API', './langgraph-functional.js'),
  contestant('LangGraph, StateGraph', './langgraph-graph.js', { keepsOnlyLatest: true }),
  DBOS,
]
