import type { VNode } from 'preact'
import { useContext, useLayoutEffect, useRef, useState } from 'preact/hooks'
import { formatSpend } from '../../../envelope/spend-text.js'
import { escapeControls, shellWord } from '../../../formats/phrases.js'
import type { Row, RunView, DisplayValue, StepView, StoreView } from '../../api-types.js'
import { useLoaded } from '../hooks.js'
import { Problem } from '../parts/notice.js'
import { Badge, toneOf } from '../parts/status.js'
import { FileDiff, Prose, ValueView } from '../parts/value.js'
import { When } from '../parts/when.js'
import { runLink } from '../route.js'
import { durationOf, statusOf, wakeVerb } from '../run/row-labels.js'
import { SourceContext } from '../source.js'
import { isRecord, stepName } from '../labels.js'
import { Climb } from './climb.js'
import { Conversation } from './conversation.js'
import { useFollow } from './follow.js'
import { Log } from './log.js'
import { Messages } from './messages.js'
import { withPrintedText } from './printed.js'
import { Section } from './section.js'
import { Redo } from './redo.js'
import { ErrorDetails } from './error-details.js'
import { asOnTerminal } from './terminal.js'

interface StepPanelProps {
  run: RunView
  /** Empty for the flow itself. */
  id: string
  row?: Row
  store?: StoreView
  now: number
}

export function StepPanel({ run, id, row, store, now }: StepPanelProps): VNode {
  const source = useContext(SourceContext)
  const [whole, setWhole] = useState(false)
  // A round continues after its model step has completed.
  const isFinal = row?.status === 'completed' && row.kind !== 'model'
  const version = `${whole} ${isFinal || `${run.records} ${run.status}`}`
  // The envelope rejected it, so it has no record.
  const isRejected = row?.outcome === 'aborted' && run.recorded_step !== id
  // The flow of a wrapped program is nothing but its command.
  const shownId = id === '' ? (run.wrapped_step ?? id) : id
  const { value: step, error } = useLoaded(
    () => (isRejected ? Promise.resolve(undefined) : source.step(run.id, shownId, whole)),
    version,
  )
  const card = useRef<HTMLElement>(null)
  // Questions are shown above it, and may have pushed it out of view.
  useLayoutEffect(() => void card.current?.parentElement?.scrollTo(0, id === '' ? 0 : card.current.offsetTop), [])
  useFollow(card, step?.status === 'running' && (step.has_log || step.conversation !== undefined))
  return (
    <section class={`card step ${id && 'chosen'}`} ref={card} aria-label={id === '' ? 'Flow' : 'Step'} tabIndex={-1}>
      <header>
        <Breadcrumbs run={run.id} id={id} />
        <p class="facts">
          {row && <Badge status={statusOf(row)} />}
          {row &&
            !isRejected &&
            factsOf(row, step, durationOf(row, run.sittings, now)).map((fact) => <span>{fact}</span>)}
          {id === '' && <span class="id">{run.flow}</span>}
        </p>
      </header>
      <div class="contents">
        <Problem error={error} />
        {step?.summary && !isExperiment(row) && <Prose text={asOnTerminal(step.summary)} />}
        {row && <Remark row={row} />}
        {step && <Contents run={run} step={step} inbox={id === '' ? store : undefined} />}
        {step?.is_cut && (
          <p class="hint">
            Long parts are cut short. {source.isLive && <button onClick={() => setWhole(true)}>Show everything</button>}
          </p>
        )}
        {shownId === '' && run.recorded_step && (
          <p>
            {run.status === 'running' ? 'It is at' : 'It got to'}{' '}
            <a href={runLink(run.id, run.recorded_step)}>{escapeControls(run.recorded_step)}</a>.
          </p>
        )}
        {shownId === '' && run.step_count > 0 && (
          <p class="hint">Choose a step in the graph or the timeline to read it.</p>
        )}
        {source.isLive && row && !isRejected && run.damage === undefined && <Redo run={run} row={row} />}
      </div>
    </section>
  )
}

function factsOf({ kind, status, outcome, note }: Row, step: StepView | undefined, duration: string): string[] {
  const hasExited = kind === 'exec' && status === 'completed' && outcome !== 'aborted'
  return [kind, duration, (hasExited ? note : step && formatSpend(step.spend)) ?? ''].filter(Boolean)
}

/** Its summary would only repeat its verdict. */
function isExperiment(row: Row | undefined): boolean {
  return row?.outcome !== undefined && row.outcome !== 'aborted' && row.kind === 'step'
}

/** When a step wakes, or the reason for a breach or a verdict. */
function Remark({ row }: { row: Row }): VNode | null {
  const { kind, outcome, note, wakes_at } = row
  if (wakes_at) {
    return (
      <p>
        It {wakeVerb(row)} <When time={wakes_at} />.
      </p>
    )
  }
  if (!outcome || !note || (outcome === 'failed' && (kind === 'exec' || kind === 'tool'))) return null
  return (
    <div class={`notice ${toneOf(outcome)}`}>
      <Prose text={asOnTerminal(note)} />
    </div>
  )
}

function Breadcrumbs({ run, id }: { run: string; id: string }): VNode {
  const ids = id.split('/').map((_, index, parts) => parts.slice(0, index + 1).join('/'))
  if (id === '') return <h2>The flow</h2>
  return (
    <h2>
      {ids.slice(0, -1).map((outer) => (
        <a href={runLink(run, outer)}>{stepName(outer)}</a>
      ))}
      <span>{stepName(id)}</span>
      <a class="close" href={runLink(run)} aria-label="Close the step" title="Close (Esc)">
        ×
      </a>
    </h2>
  )
}

function Contents({ run, step, inbox }: { run: RunView; step: StepView; inbox?: StoreView }): VNode {
  const { id, kind, status, input, output, error, attempts, conversation, messages, diff, has_log, climbs } = step
  const command = kind === 'exec' ? commandIn(input) : undefined
  // When there is a richer view, the raw input starts collapsed.
  const hasRicherView = climbs.length > 0 || Boolean(conversation ?? diff ?? command)
  const isText = output && 'value' in output && typeof output.value === 'string'
  const given = input && !('value' in input && input.value === null) ? input : undefined
  const inputSection = given && (
    <Section title="Input" isCollapsed={hasRicherView}>
      {/* Nothing of what a tool was told to do may be hidden. */}
      <ValueView shown={kind === 'tool' ? given : withPrintedText(given)} />
    </Section>
  )
  return (
    <>
      {error && (
        <Section title="Error">
          <ErrorDetails error={withPrintedText(error, true)} />
        </Section>
      )}
      {attempts.length > 0 && (
        <Section title="Earlier attempts">
          <ol class="attempts">
            {attempts.map((message) => (
              <li>{escapeControls(asOnTerminal(message))}</li>
            ))}
          </ol>
        </Section>
      )}
      {!hasRicherView && inputSection}
      <Messages run={run.id} taken={messages} inbox={inbox} />
      {climbs.map((climb) => (
        <Climb key={climb.step} run={run.id} climb={climb} />
      ))}
      {diff && <FileDiff diff={diff} />}
      {command !== undefined && <pre>$ {escapeControls(command)}</pre>}
      {has_log && (
        <Section title="Log">
          <Log run={run.id} id={id} isGrowing={status === 'running'} />
        </Section>
      )}
      {conversation && <Conversation run={run.id} {...conversation} />}
      {hasRicherView && inputSection}
      {output && (
        <Section
          title="Output"
          isCollapsed={
            kind === 'model' ||
            (kind === 'agent' && isText) ||
            climbs.length > 0 ||
            has_log ||
            (kind === 'receive' && messages.at(-1)?.state === 'received')
          }
        >
          <ValueView shown={withPrintedText(output, has_log)} />
        </Section>
      )}
    </>
  )
}

function commandIn(input: DisplayValue | undefined): string | undefined {
  const argv = input && 'value' in input && isRecord(input.value) ? input.value.argv : undefined
  return Array.isArray(argv)
    ? argv.map((word) => (typeof word === 'string' ? shellWord(word) : '')).join(' ')
    : undefined
}
