import type { VNode } from 'preact'
import { useState } from 'preact/hooks'
import { age, fromNow, count, dollars } from '../../formats/numbers.js'
import { escapeControls } from '../../formats/phrases.js'
import type { ListedRun } from '../api-types.js'
import { get } from './api.js'
import { useLoaded, useTick, useTitle } from './hooks.js'
import { Gauge, gaugesOf } from './parts/gauges.js'
import { Empty, Problem } from './parts/notice.js'
import { Badge } from './parts/status.js'
import { TopBar } from './parts/top-bar.js'
import { linkWith, replace, runLink } from './route.js'
import { flowName } from './labels.js'

const REFRESH_MS = 1000
const PAGE = 200
const STATUSES = 'waiting running remote crashed failed aborted interrupted cancelled damaged completed'.split(' ')

type Filter = Record<'q' | 'status' | 'sweep', string>

export function RunsPage({ query }: { query: URLSearchParams }): VNode {
  const { value, error } = useLoaded(() => get<{ dir: string; runs: ListedRun[] }>('/api/runs'), useTick(REFRESH_MS))
  const filter = { q: query.get('q') ?? '', status: query.get('status') ?? '', sweep: query.get('sweep') ?? '' }
  const waiting = value?.runs.filter(needsPerson).length
  useTitle(waiting ? `(${waiting}) Runs` : 'Runs')
  return (
    <>
      <TopBar>
        <span class="grow" />
        <a class="button primary" href="#/launch">
          Launch a flow
        </a>
      </TopBar>
      <main class="sheet">
        <h1>
          Runs <small>{value?.dir}</small>
        </h1>
        <Problem error={error} />
        {value?.runs.length === 0 && (
          <Empty title="No runs yet">
            <p>
              <a href="#/launch">Launch a flow</a>, or start one in a terminal. It appears here as soon as it begins.
            </p>
            <pre>stepbook --envelope envelope.json</pre>
          </Empty>
        )}
        {value && value.runs.length > 0 && <Listing runs={value.runs} filter={filter} />}
      </main>
    </>
  )
}

function Listing({ runs, filter }: { runs: ListedRun[]; filter: Filter }): VNode {
  const [limit, setLimit] = useState(PAGE)
  const words = filter.q.toLowerCase().split(/\s+/)
  const found = runs.filter(({ id, flow, status, step, target, sweep }) => {
    const text = [id, flow && flowName(flow), status, step, target, sweep].join(' ').toLowerCase()
    return words.every((word) => text.includes(word)) && (filter.sweep === '' || sweep === filter.sweep)
  })
  const shown = found.filter((run) => matchesStatus(filter.status, run))
  return (
    <>
      <Filters filter={filter} found={found} sweeps={[...new Set(runs.flatMap(({ sweep }) => sweep ?? []))]} />
      {shown.length === 0 ? (
        <Empty title="No run matches">
          <a href="#/">Show all runs</a>
        </Empty>
      ) : (
        <table class="runs" onKeyDown={moveFocus}>
          <thead>
            <tr>
              {['Run', 'Status', 'Step', 'Nearest cap', 'Cost', 'Age'].map((title) => (
                <th scope="col">{title}</th>
              ))}
            </tr>
          </thead>
          <tbody>
            {shown.slice(0, limit).map((run) => (
              <Line key={run.id} run={run} />
            ))}
          </tbody>
        </table>
      )}
      {shown.length > limit && (
        <button onClick={() => setLimit(limit * 2)}>Show more of the {count(shown.length - limit)} older runs</button>
      )}
    </>
  )
}

function Filters({ filter, found, sweeps }: { filter: Filter; found: ListedRun[]; sweeps: string[] }): VNode {
  const change = (to: Partial<Filter>): void => replace(linkWith('', { ...filter, ...to }))
  const tallies = ['', ...STATUSES]
    .map((status) => ({ status, number: found.filter((run) => matchesStatus(status, run)).length }))
    .filter(({ status, number }) => number > 0 || status === '' || status === filter.status)
  return (
    <div class="filters">
      <div class="chips" role="group" aria-label="Status">
        {tallies.map(({ status, number }) => (
          <button
            key={status}
            class={status === 'waiting' ? 'attention' : ''}
            aria-pressed={status === filter.status}
            onClick={() => change({ status })}
          >
            {status || 'all'} <small>{count(number)}</small>
          </button>
        ))}
      </div>
      {sweeps.length > 0 && (
        <select
          aria-label="Sweep"
          value={filter.sweep}
          onChange={(event) => change({ sweep: event.currentTarget.value })}
        >
          <option value="">Any sweep</option>
          {sweeps.map((sweep) => (
            <option key={sweep}>{sweep}</option>
          ))}
        </select>
      )}
      <input
        type="search"
        aria-label="Search runs"
        placeholder="Search runs ( / )"
        value={filter.q}
        onInput={(event) => change({ q: event.currentTarget.value })}
      />
    </div>
  )
}

function Line({ run }: { run: ListedRun }): VNode {
  const { id, flow, status, step, spend, caps = {}, started_at, target, sweep, error, asking, wakes_at } = run
  const capped = gaugesOf(spend ?? {}, caps).filter(({ cap }) => (caps[cap] ?? 0) > 0)
  const [nearest] = capped.sort((a, b) => (b.share ?? 0) - (a.share ?? 0))
  return (
    <tr class={needsPerson(run) ? 'waiting' : ''}>
      <th scope="row">
        <a class="whole" href={runLink(id)}>
          <b>{flow === null ? 'Unreadable' : flowName(flow)}</b> <span class="id">{id}</span>
        </a>
        {sweep !== undefined && (
          <a class="tag" href={linkWith('', { sweep })}>
            sweep {sweep}
          </a>
        )}
      </th>
      <td>
        <Badge status={status} />
      </td>
      <td class="where" title={error ?? asking ?? step ?? ''}>
        {needsPerson(run) && <b>Needs you</b>}
        {target !== undefined && <b>On {target}</b>}
        {wakes_at !== undefined && !needsPerson(run) && <b>Wakes {fromNow(wakes_at).replace('due', 'now')}</b>}
        <span>{escapeControls(error?.replace(/^.*?ndjson: /, '') ?? asking ?? step ?? '')}</span>
      </td>
      <td>{nearest && <Gauge gauge={nearest} />}</td>
      <td class="number">
        {spend?.usd === null ? 'unknown' : spend?.usd ? dollars(spend.usd) : '–'}
        {spend?.unconfirmed?.usd ? <small> ({dollars(spend.unconfirmed.usd)} unconfirmed)</small> : null}
      </td>
      <td class="number">
        <time dateTime={started_at} title={new Date(started_at).toLocaleString()}>
          {age(started_at)}
        </time>
      </td>
    </tr>
  )
}

function needsPerson({ waiting = [], asking }: ListedRun): boolean {
  return waiting.some(({ kind }) => kind === 'question' || kind === 'decision') || asking !== undefined
}

function matchesStatus(chip: string, run: ListedRun): boolean {
  return chip === '' || chip === run.status || (chip === 'waiting' && needsPerson(run))
}

function moveFocus(event: KeyboardEvent): void {
  const row = document.activeElement?.closest('tr')
  const next = { ArrowDown: row?.nextElementSibling, ArrowUp: row?.previousElementSibling }[event.key]
  if (!next) return
  event.preventDefault()
  next.querySelector('a')?.focus()
}
