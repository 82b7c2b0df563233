import type { VNode } from 'preact'
import { age, fromNow, count, dollars } from '../../formats/numbers.js'
import { escapeControls, listOf } from '../../formats/phrases.js'
import type { ListedRun, RunList } from '../list-types.js'
import { get } from './api.js'
import { Budgets } from './budgets.js'
import { useTick, useTitle } from './hooks.js'
import { useLastLoaded, useRemembered } from './memory.js'
import { Gauge, nearestGauge } from './parts/gauges.js'
import { Empty, Problem, sentence } from './parts/notice.js'
import { Badge } from './parts/status.js'
import { TopBar } from './parts/top-bar.js'
import { linkWith, replace, runLink } from './route.js'
import { flowName } from './labels.js'
import { inPageTerms } from './wording.js'

const REFRESH_MS = 1000
const PAGE = 200
/** A tag may have another value in each run. The search finds those that the menu has no room for. */
const MAX_TAG_OPTIONS = 200
const STATUSES = 'waiting running remote crashed failed aborted interrupted cancelled damaged completed'.split(' ')

/** Each `tag` is KEY=VALUE, and a run must have them all. */
type Filter = Record<'q' | 'status' | 'sweep', string> & { tag: string[] }

export function RunsPage({ query }: { query: URLSearchParams }): VNode {
  const { value, error } = useLastLoaded('runs', () => get<RunList>('/api/runs'), useTick(REFRESH_MS))
  const one = (name: string): string => query.get(name) ?? ''
  const filter = { q: one('q'), status: one('status'), sweep: one('sweep'), tag: query.getAll('tag') }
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
        <Problem error={error ?? value?.budget_error} />
        {value?.budgets && <Budgets budgets={value.budgets} />}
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
  const [limit, setLimit] = useRemembered('rows of runs', PAGE)
  const found = runs.filter((run) => matches(filter, run))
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
              <Line key={run.id} run={run} filter={filter} />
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
      <TagFilter chosen={filter.tag} found={found} onChange={(tag) => change({ tag })} />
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

interface TagFilterProps {
  chosen: string[]
  found: ListedRun[]
  onChange: (tags: string[]) => void
}

function TagFilter({ chosen, found, onChange }: TagFilterProps): VNode {
  const others = [...new Set(found.flatMap(tagsOf))].filter((tag) => !chosen.includes(tag))
  return (
    <>
      {chosen.map((tag) => (
        <button
          key={tag}
          class="tag"
          aria-label={`Remove the filter ${tag}`}
          onClick={() => onChange(chosen.filter((each) => each !== tag))}
        >
          {escapeControls(tag)} ×
        </button>
      ))}
      {others.length > 0 && (
        <select aria-label="Tag" value="" onChange={({ currentTarget }) => onChange([...chosen, currentTarget.value])}>
          <option value="">{chosen.length > 0 ? 'Another tag' : 'Any tag'}</option>
          {others
            .slice(0, MAX_TAG_OPTIONS)
            .sort()
            .map((tag) => (
              <option key={tag} value={tag}>
                {escapeControls(tag)}
              </option>
            ))}
        </select>
      )}
    </>
  )
}

function Line({ run, filter }: { run: ListedRun; filter: Filter }): VNode {
  const { id, flow, command, status, step, spend, started_at, sweep, error, asking, breached } = run
  const nearest = nearestGauge(run)
  const name = escapeControls(command ?? (flow === null ? 'Unreadable' : flowName(flow)))
  const where = escapeControls(error === undefined ? (asking ?? step ?? '') : sentence(inPageTerms(error)))
  const state = escapeControls(stateOf(run))
  return (
    <tr class={needsPerson(run) ? 'waiting' : ''}>
      <th scope="row">
        <a class="whole" href={runLink(id)} title={command}>
          <b class={command === undefined ? '' : 'command'}>{name}</b> <span class="id">{id}</span>
        </a>
        <div class="tags">
          {command !== undefined && <small>wrapped program</small>}
          {sweep !== undefined && (
            <a class="tag" href={linkWith('', { sweep })}>
              sweep {sweep}
            </a>
          )}
          {tagsOf(run).map((tag) => (
            <a key={tag} class="tag" href={linkWith('', { ...filter, tag: [...new Set([...filter.tag, tag])] })}>
              {escapeControls(tag)}
            </a>
          ))}
        </div>
      </th>
      <td>
        <Badge status={status} />
        {state && <small class="state">{state}</small>}
      </td>
      <td class="where" title={where}>
        {state && <b title={run.wakes_at && new Date(run.wakes_at).toLocaleString()}>{state}</b>}
        <span>{where}</span>
      </td>
      <td>{nearest && <Gauge gauge={nearest} isBreached={nearest.cap === breached} />}</td>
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

/** What keeps a run from going on here and now, if anything does. */
function stateOf(run: ListedRun): string {
  const { target, receiving, wakes_at, breached } = run
  const when = wakes_at && fromNow(wakes_at).replace('due', 'now')
  if (target !== undefined) return `On ${target}`
  if (breached === 'shared_budget') return 'Over its shared budget'
  const awaited = needsPerson(run) ? 'Needs you' : receiving && `Waits for the message ${listOf(receiving, 2)}`
  if (awaited) return when ? `${awaited}, or wakes ${when}` : awaited
  return when ? `Wakes ${when}` : ''
}

function tagsOf({ tags = {} }: ListedRun): string[] {
  return Object.entries(tags).map(([key, value]) => `${key}=${value}`)
}

/** All of the filter but the status, since each status shows its count. */
function matches({ q, sweep, tag }: Filter, run: ListedRun): boolean {
  const { id, flow, command, status, step, target } = run
  const tags = tagsOf(run)
  const text = [id, flow && flowName(flow), command, status, step, target, run.sweep, ...tags].join(' ').toLowerCase()
  const words = q.toLowerCase().split(/\s+/)
  if (sweep !== '' && run.sweep !== sweep) return false
  return tag.every((each) => tags.includes(each)) && words.every((word) => text.includes(word))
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
