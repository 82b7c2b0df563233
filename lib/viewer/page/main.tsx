import { render, type VNode } from 'preact'
import { useErrorBoundary } from 'preact/hooks'
import type { Snapshot } from '../api-types.js'
import { useKey } from './hooks.js'
import { LaunchPage } from './launch-page.js'
import { Failure } from './parts/notice.js'
import { usePlace } from './memory.js'
import { useRoute } from './route.js'
import { RunPage } from './run/run-page.js'
import { RunsPage } from './runs-page.js'
import { SERVER, snapshotSource, SourceContext } from './source.js'
import './style/index.css'

function App({ only }: { only?: string }): VNode {
  const { page, run = only, step, query } = useRoute()
  const boundary: [unknown, unknown] = useErrorBoundary()
  useKey('/', () => document.querySelector<HTMLElement>('input[type=search]')?.focus())
  usePlace(run)
  if (boundary[0]) return <Failure title="This page could not be drawn" error={boundary[0]} />
  if (run !== undefined) return <RunPage key={run} id={only ?? run} step={step} />
  return page === 'launch' ? <LaunchPage name={query.get('flow')} /> : <RunsPage query={query} />
}

const embedded = document.getElementById('snapshot')?.textContent
const snapshot = embedded ? (JSON.parse(embedded) as Snapshot) : undefined
render(
  <SourceContext.Provider value={snapshot ? snapshotSource(snapshot) : SERVER}>
    <App only={snapshot?.run.id} />
  </SourceContext.Provider>,
  document.body.appendChild(document.createElement('div')),
)
