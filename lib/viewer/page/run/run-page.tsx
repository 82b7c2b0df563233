import type { VNode } from 'preact'
import { useContext, useState } from 'preact/hooks'
import { age } from '../../../formats/numbers.js'
import { escapeControls } from '../../../formats/phrases.js'
import type { RunView, StoreView } from '../../api-types.js'
import { post, runPath } from '../api.js'
import { useAction, useKey, useTick, useTitle, type Action } from '../hooks.js'
import { Gauge, gaugesOf } from '../parts/gauges.js'
import { Failure, Problem } from '../parts/notice.js'
import { Badge } from '../parts/status.js'
import { TopBar } from '../parts/top-bar.js'
import { go, linkWith, runLink } from '../route.js'
import { SourceContext } from '../source.js'
import { StepPanel } from '../step/step-panel.js'
import { flowName, modelName } from '../labels.js'
import { Graph } from './graph.js'
import { useLiveRun } from './live-run.js'
import { Notices } from './notices.js'
import { Questions } from './questions.js'
import { SharedBudgetGauge } from './shared-budget.js'
import { Timeline } from './timeline.js'

const CLOCK_MS = 250

export function RunPage({ id, step }: { id: string; step: string }): VNode {
  const { isLive } = useContext(SourceContext)
  const { run: view, rows, graph, store, error } = useLiveRun(id)
  const action = useAction(view?.sittings.length)
  const isTicking = isLive && view?.status === 'running' && error === undefined
  useTick(isTicking ? CLOCK_MS : 10_000, isLive)
  useTitle(view ? `${view.status} · ${flowName(view.flow)}` : id)
  useKey('Escape', () => {
    if (document.activeElement?.closest('.step')) document.querySelector<HTMLElement>('[role=tree]')?.focus()
    go(runLink(id))
  })
  if (!view) return <Placeholder error={error} />

  // A folder may have been renamed, and it is by the folder's name that the server knows a run.
  const run = { ...view, id }
  const now = isTicking ? Math.max(Date.now(), run.now) : run.now
  const spend = { ...run.spend, seconds: run.spend.seconds + (now - run.now) / 1000, steps: run.step_count }
  const row = rows.get(step)
  return (
    <div class="run-page">
      <TopBar>
        <h1>
          <a href={runLink(id)} title={run.flow}>
            {flowName(run.flow)}
          </a>
        </h1>
        <span role="status">
          <Badge status={run.damage === undefined ? run.status : 'damaged'} />
        </span>
        <Origin run={run} />
        {isLive && <Controls key={run.sittings.length} run={run} store={store} action={action} />}
      </TopBar>
      <div class="summary">
        <Problem error={error ?? action.error ?? store?.fault} />
        <Notices run={run} />
        <section class="gauges" aria-label="Spend against the caps">
          {gaugesOf(spend, run.caps).map((gauge) => (
            <Gauge key={gauge.cap} gauge={gauge} isBreached={gauge.cap === run.breach?.cap} />
          ))}
          {store?.budget && (
            <SharedBudgetGauge budget={store.budget} isBreached={run.breach?.cap === 'shared_budget'} />
          )}
        </section>
      </div>
      <main class="panes">
        <div class="pictures">
          <Graph run={run} graph={graph} />
          <Timeline run={run} rows={rows} selected={step} now={now} />
        </div>
        <div class="details">
          <Questions run={run} store={store} />
          <StepPanel key={step} run={run} id={step} row={row} store={store} now={now} />
        </div>
      </main>
    </div>
  )
}

function Placeholder({ error }: { error: unknown }): VNode {
  return (
    <>
      <TopBar />
      <main class="sheet">
        {error === undefined ? (
          <p class="hint late">Reading the journal…</p>
        ) : (
          <Failure title="This run cannot be shown" error={error}>
            <a href="#/">Show all runs</a>
          </Failure>
        )}
      </main>
    </>
  )
}

function Origin({ run }: { run: RunView }): VNode {
  const { isLive } = useContext(SourceContext)
  const { id, model, started_at, sweep, tags = {}, forked_from: fork } = run
  const link = (href: string, text: string): VNode => (isLive ? <a href={href}>{text}</a> : <>{text}</>)
  const started = new Date(started_at).toLocaleString()
  return (
    <p class="facts grow">
      <span class="id">{id}</span>
      {model !== null && <span>{modelName(model)}</span>}
      <time dateTime={started_at} title={started}>
        started {isLive ? `${age(started_at)} ago` : started}
      </time>
      {sweep !== undefined && <span>sweep {link(linkWith('', { sweep }), sweep)}</span>}
      {Object.entries(tags).map((pair) => (
        <span class="tag">{link(linkWith('', { tag: pair.join('=') }), escapeControls(pair.join('=')))}</span>
      ))}
      {fork && <span>fork of {link(runLink(fork.run, fork.step), fork.run)}</span>}
      {!isLive && <span>saved {new Date(run.now).toLocaleString()}</span>}
    </p>
  )
}

function Controls({ run, store, action }: { run: RunView; store?: StoreView; action: Action }): VNode | null {
  const [hasAsked, setAsked] = useState(false)
  const isStopping = hasAsked || store?.is_stopping
  const { id, status, damage } = run
  const interrupt = (): Promise<void> => post(runPath(id, '/interrupt')).then(() => setAsked(true))
  if (status === 'running') {
    return (
      <button disabled={action.isBusy || !store || isStopping} onClick={() => action.start(interrupt)}>
        {isStopping ? 'Stopping…' : 'Interrupt'}
      </button>
    )
  }
  if (damage !== undefined || !['crashed', 'interrupted', 'failed', 'waiting'].includes(status)) return null
  return (
    <button
      class={status === 'waiting' ? '' : 'primary'}
      disabled={action.isBusy}
      onClick={() => action.start(() => post(runPath(id, '/resume')))}
    >
      {action.isBusy ? 'Resuming…' : 'Resume'}
    </button>
  )
}
