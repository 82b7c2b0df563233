import type { VNode } from 'preact'
import { useLayoutEffect, useMemo, useState } from 'preact/hooks'
import { count, plural } from '../../../formats/numbers.js'
import { escapeControls } from '../../../formats/phrases.js'
import type { Row, RunView } from '../../api-types.js'
import { Empty } from '../parts/notice.js'
import { Mark, toneOf } from '../parts/status.js'
import { go, replace, runLink } from '../route.js'
import { stepName } from '../labels.js'
import { axisOf } from './axis.js'
import { Bar, Gaps, Segments } from './bars.js'
import { searchLines, parentOf, treeLines, type Line } from './lines.js'
import { noteOf, statusOf } from './row-labels.js'
import { BLOCK, LINE_HEIGHT, useWindow } from './window.js'

const PAGE = 15

interface TimelineProps {
  run: RunView
  rows: ReadonlyMap<string, Row>
  selected: string
  now: number
}

/** Every step as a line of a tree, with a bar for when it ran. Only the visible lines are drawn. */
export function Timeline({ run, rows, selected, now }: TimelineProps): VNode {
  const [search, setSearch] = useState('')
  const [collapsed, setCollapsed] = useState<ReadonlySet<string>>(new Set())
  const isSearch = search.trim() !== ''
  const lines = useMemo(
    () => (isSearch ? searchLines(rows, search) : treeLines(rows, collapsed)),
    [run.now, search, collapsed],
  )
  const failures = useMemo(() => [...rows.values()].filter((row) => statusOf(row) === 'failed').length, [run.now])
  const at = useMemo(
    () => (selected === '' ? -1 : lines.findIndex(({ row }) => row.id === selected)),
    [lines, selected],
  )
  // Once a step is closed, the arrow keys continue from where it was.
  const cursor = useMemo(() => ({ current: -1 }), [search])
  if (at >= 0) cursor.current = at
  const { frame, blocks, onScroll, reveal } = useWindow(lines.length, run.status === 'running' && selected === '')
  useLayoutEffect(() => {
    const stillCollapsed = [...collapsed].filter((id) => !selected.startsWith(`${id}/`))
    if (stillCollapsed.length < collapsed.size) setCollapsed(new Set(stillCollapsed))
  }, [selected])
  useLayoutEffect(() => reveal(at), [selected, at >= 0, isSearch])

  const segments = run.sittings.map((each, index, { length }) => {
    if (index < length - 1) return each
    return { ...each, to: each.ending === 'running' ? Math.max(now, each.to) : each.to + run.unrecorded_seconds * 1000 }
  })
  const axis = axisOf(segments)
  // A parked run's `now` stands still, but its wake times come nearer.
  const minute = Math.floor(Date.now() / 60_000)
  const toggle = (id: string): void =>
    setCollapsed(new Set(collapsed.has(id) ? [...collapsed].filter((each) => each !== id) : [...collapsed, id]))
  const select = (id: string | undefined): void => replace(runLink(run.id, id ?? selected))

  const onKeyDown = (event: KeyboardEvent): void => {
    const to = (index: number) => () => select(lines[Math.max(0, Math.min(lines.length - 1, index))]?.row.id)
    const { isOpen } = lines[at] ?? {}
    const act = {
      ArrowDown: to(cursor.current + 1),
      ArrowUp: to(cursor.current - 1),
      PageDown: to(cursor.current + PAGE),
      PageUp: to(cursor.current - PAGE),
      Home: to(0),
      End: to(lines.length),
      ArrowLeft: () => (isOpen ? toggle(selected) : select(parentOf(selected) || selected)),
      ArrowRight: isOpen === false ? () => toggle(selected) : to(isOpen ? at + 1 : at),
      Enter: () => document.querySelector<HTMLElement>('.step')?.focus(),
    }[event.key]
    if (!act || event.altKey || event.metaKey) return
    event.preventDefault()
    act()
  }

  const draw = (line: Line, index: number): VNode => (
    <div
      key={line.row.id}
      id={`line-${index}`}
      class="line"
      role="treeitem"
      aria-level={line.depth + 1}
      aria-expanded={line.isOpen}
      aria-selected={line.row.id === selected}
      onClick={() => go(runLink(run.id, line.row.id))}
    >
      <Label line={line} showsFullId={isSearch} toggle={toggle} />
      <Bar row={line.row} isParent={line.isOpen !== undefined} segments={segments} axis={axis} now={now} />
    </div>
  )

  return (
    <section class="card timeline" aria-label="Timeline" style={{ '--rows': rows.size }}>
      <header>
        <div class="finder">
          <h2>{isSearch ? `${count(lines.length)} found` : plural(run.step_count, 'step')}</h2>
          {failures > 0 && !isSearch && (
            <button class="badge bad" onClick={() => setSearch('failed')}>
              {count(failures)} failed
            </button>
          )}
          <input
            type="search"
            aria-label="Find steps"
            placeholder="Find steps ( / )"
            value={search}
            onInput={(event) => setSearch(event.currentTarget.value)}
            onKeyDown={({ key }) => (key === 'Enter' || key === 'ArrowDown') && frame.current?.focus()}
          />
        </div>
        <Segments segments={segments} axis={axis} />
      </header>
      <div
        class="frame"
        ref={frame}
        role="tree"
        aria-label="Steps"
        tabIndex={0}
        aria-activedescendant={blocks.includes(at - (at % BLOCK)) && at >= 0 ? `line-${at}` : undefined}
        onScroll={onScroll}
        onKeyDown={onKeyDown}
      >
        {lines.length === 0 && <Empty title={isSearch ? 'No step matches' : 'No steps are recorded'} />}
        <div class="lines" style={{ height: `${lines.length * LINE_HEIGHT}px` }}>
          <Gaps segments={segments} axis={axis} />
          {blocks.map((first) => (
            <Block key={first} first={first} lines={lines} draw={draw} version={`${selected} ${now} ${minute}`} />
          ))}
        </div>
      </div>
    </section>
  )
}

interface BlockProps {
  first: number
  lines: Line[]
  draw: (line: Line, index: number) => VNode
  /** Changes whenever `draw` would draw the same lines differently. */
  version: string
}

/** A scroll draws only the blocks that it brings in. */
function Block({ first, lines, draw, version }: BlockProps): VNode {
  return useMemo(
    () => (
      <div class="block" style={{ top: `${first * LINE_HEIGHT}px` }}>
        {lines.slice(first, first + BLOCK).map((line, offset) => draw(line, first + offset))}
      </div>
    ),
    [lines, version],
  )
}

function Label({
  line,
  showsFullId,
  toggle,
}: {
  line: Line
  showsFullId: boolean
  toggle: (id: string) => void
}): VNode {
  const { row, depth, isOpen } = line
  const status = statusOf(row)
  const onClick = (event: Event): void => {
    event.stopPropagation()
    toggle(row.id)
  }
  return (
    <span class="label" style={{ paddingLeft: `${Math.min(depth, 12) * 13}px` }} title={row.id}>
      {isOpen === undefined ? (
        <span class="expander" />
      ) : (
        <span class={`expander ${isOpen ? 'open' : 'collapsed'}`} onClick={onClick} />
      )}
      <Mark status={status} />
      <span class="name">{showsFullId ? escapeControls(row.id) : stepName(row.id)}</span>{' '}
      <small class={toneOf(status) === 'bad' ? 'bad' : ''}>{escapeControls(noteOf(row))}</small>
    </span>
  )
}
