import type { VNode } from 'preact'
import { useContext, useLayoutEffect, useRef, useState } from 'preact/hooks'
import { formatSpend } from '../../../envelope/spend-text.js'
import { duration } from '../../../formats/numbers.js'
import { escapeControls, shellWord } from '../../../formats/phrases.js'
import type { Row, RunView, DisplayValue, StepView } from '../../api-types.js'
import { useLoaded } from '../hooks.js'
import { Problem } from '../parts/notice.js'
import { Badge } from '../parts/status.js'
import { FileDiff, ValueView } from '../parts/value.js'
import { runLink } from '../route.js'
import { secondsOf } from '../run/axis.js'
import { SourceContext } from '../source.js'
import { isRecord, stepName } from '../labels.js'
import { Climb } from './climb.js'
import { Conversation } from './conversation.js'
import { Log } from './log.js'
import { Section } from './section.js'
import { Redo } from './redo.js'
import { ErrorDetails } from './error-details.js'

interface StepPanelProps {
  run: RunView
  /** Empty for the flow itself. */
  id: string
  row?: Row
  now: number
}

export function StepPanel({ run, id, row, now }: StepPanelProps): VNode {
  const source = useContext(SourceContext)
  const [whole, setWhole] = useState(false)
  // A round continues after its model step has completed.
  const isFinal = row?.status === 'completed' && row.kind !== 'model'
  const version = `${whole} ${isFinal || `${run.records} ${run.status}`}`
  const { value: step, error } = useLoaded(() => source.step(run.id, id, whole), version)
  const outcome = row?.kind === 'exec' && row.status === 'completed' ? row.note : step && formatSpend(step.spend)
  const facts = row ? [row.kind, duration(secondsOf(row, run.sittings, now)), outcome] : []
  const card = useRef<HTMLElement>(null)
  // Questions are shown above it, and may have pushed it out of view.
  useLayoutEffect(() => void card.current?.parentElement?.scrollTo(0, id === '' ? 0 : card.current.offsetTop), [])
  return (
    <section class="card step" ref={card} aria-label={id === '' ? 'Flow' : 'Step'} tabIndex={-1}>
      <header>
        <Breadcrumbs run={run.id} id={id} />
        <p class="facts">
          {row && <Badge status={row.status} />}
          {facts.map((fact) => fact && <span>{fact}</span>)}
          {id === '' && <span class="id">{run.flow}</span>}
        </p>
      </header>
      <Problem error={error} />
      {step && <Contents run={run} step={step} />}
      {step?.is_cut && (
        <p class="hint">
          Long parts are cut short. {source.isLive && <button onClick={() => setWhole(true)}>Show everything</button>}
        </p>
      )}
      {id === '' && run.recorded_step && (
        <p>
          {run.status === 'running' ? 'It is at' : 'It got to'}{' '}
          <a href={runLink(run.id, run.recorded_step)}>{escapeControls(run.recorded_step)}</a>.
        </p>
      )}
      {id === '' && run.step_count > 0 && <p class="hint">Choose a step in the graph or the timeline to read it.</p>}
      {source.isLive && row && run.damage === undefined && <Redo run={run} row={row} />}
    </section>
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

function Contents({ run, step }: { run: RunView; step: StepView }): VNode {
  const { id, kind, status, input, output, error, attempts, conversation, diff, has_log, climb } = step
  const command = kind === 'exec' ? commandIn(input) : undefined
  // When there is a richer view, the raw input starts collapsed.
  const hasRicherView = Boolean(conversation ?? climb ?? diff ?? command)
  const isText = output && 'value' in output && typeof output.value === 'string'
  const given = input && !('value' in input && input.value === null) ? input : undefined
  return (
    <>
      {error && (
        <Section title="Error">
          <ErrorDetails error={error} />
        </Section>
      )}
      {attempts.length > 0 && (
        <Section title="Earlier attempts">
          <ol class="attempts">
            {attempts.map((message) => (
              <li>{escapeControls(message)}</li>
            ))}
          </ol>
        </Section>
      )}
      {climb && <Climb run={run.id} climb={climb} />}
      {conversation && <Conversation run={run.id} {...conversation} />}
      {diff && <FileDiff diff={diff} />}
      {command !== undefined && <pre>$ {escapeControls(command)}</pre>}
      {given && (
        <Section title="Input" isCollapsed={hasRicherView}>
          <ValueView shown={given} />
        </Section>
      )}
      {has_log && (
        <Section title="Log">
          <Log run={run.id} id={id} isGrowing={status === 'running'} />
        </Section>
      )}
      {output && (
        <Section
          title="Output"
          isCollapsed={kind === 'model' || (kind === 'agent' && isText) || Boolean(climb) || has_log}
        >
          <ValueView shown={output} />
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
