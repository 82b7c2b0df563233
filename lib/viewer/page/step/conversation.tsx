import type { VNode } from 'preact'
import { useContext, useRef } from 'preact/hooks'
import { tokens } from '../../../envelope/spend-text.js'
import { duration, plural } from '../../../formats/numbers.js'
import { escapeControls } from '../../../formats/phrases.js'
import type { StepView, Turn } from '../../api-types.js'
import { useLoaded, useTick } from '../hooks.js'
import { Mark } from '../parts/status.js'
import { CallInput, Code, Prose } from '../parts/value.js'
import { runLink } from '../route.js'
import { modelName } from '../labels.js'
import { SourceContext } from '../source.js'
import { asOnTerminal } from './terminal.js'

/** A result of more lines than this starts folded. */
const SHORT_LINES = 4
const POLL_MS = 200
/** Each is polled, and a browser makes only six requests to a server at once. */
const MAX_STREAMS = 4

type Props<Type extends Turn['type']> = { run: string; turn: Extract<Turn, { type: Type }> }

export function Conversation({ run, turns, left_out }: { run: string; turns: Turn[]; left_out: number }): VNode {
  const streaming = turns.filter((turn) => turn.type === 'round' && turn.status === 'running').slice(-MAX_STREAMS)
  return (
    <div class="conversation" role="group" aria-label="Conversation">
      {left_out > 0 && <p class="hint">The first {plural(left_out, 'round')} are left out.</p>}
      {turns.map((turn) => {
        if (turn.type === 'round')
          return (
            <>
              <Round run={run} turn={turn} />
              {streaming.includes(turn) && <StreamedReply key={turn.step} run={run} turn={turn} />}
            </>
          )
        if (turn.type === 'call') return <CallTurn run={run} turn={turn} />
        return turn.type === 'question' ? <QuestionTurn run={run} turn={turn} /> : <MessageTurn run={run} turn={turn} />
      })}
    </div>
  )
}

function Round({ run, turn: { step, number, status, model, seconds, spend } }: Props<'round'>): VNode {
  const state = status === 'running' ? 'in progress' : status === 'unfinished' ? 'cut off' : undefined
  return (
    <h3 class="round" title={model && modelName(model)}>
      <a href={runLink(run, step)}>Round {number}</a>
      {status !== 'completed' && <Mark status={status} />}
      <small>{state ?? `${tokens(spend)} · ${duration(seconds)}`}</small>
    </h3>
  )
}

/** What has come of a reply that is not yet in the journal. */
function StreamedReply({ run, turn: { step } }: Props<'round'>): VNode | null {
  const source = useContext(SourceContext)
  const { value } = useLoaded(() => source.step(run, step, false), useTick(POLL_MS, source.isLive))
  // The text stays from when the reply ends until its record arrives, unless the attempt has failed.
  const shown = useRef<StepView | undefined>(undefined)
  if (value?.streamed?.length || value?.attempts.length !== shown.current?.attempts.length) shown.current = value
  const parts = shown.current?.streamed ?? []
  if (parts.length === 0) return null
  return (
    <div class="streaming stack">
      {parts.map((part) => (
        <MessageTurn run={run} turn={part} />
      ))}
    </div>
  )
}

function MessageTurn({ turn: { role, text } }: Props<'said'>): VNode {
  return (
    <div class={`said ${role}`}>
      {role !== 'assistant' && <h4>{role}</h4>}
      <Prose text={role === 'error' ? asOnTerminal(text) : text} />
    </div>
  )
}

function CallTurn({ run, turn: { step, status, outcome, call, result: raw, is_external } }: Props<'call'>): VNode {
  const result = raw !== undefined && call.name === 'shell.exec' ? asOnTerminal(raw) : raw
  const lines = result?.trimEnd().split('\n').length ?? 0
  const name = <code>{escapeControls(call.name)}</code>
  return (
    <div class="call">
      <h4>
        {status && <Mark status={outcome ?? status} />}
        {step === undefined ? name : <a href={runLink(run, step)}>{name}</a>}
        {step === undefined && <small>{is_external ? 'passed to the program' : 'has not run'}</small>}
      </h4>
      <CallInput call={call} />
      {result !== undefined && (
        <details class={`result ${status}`} open={lines <= SHORT_LINES}>
          <summary>{lines <= SHORT_LINES ? 'Result' : `Result, ${plural(lines, 'line')}`}</summary>
          <Code text={result} />
        </details>
      )}
    </div>
  )
}

function QuestionTurn({ run, turn: { step, status, text, answer } }: Props<'question'>): VNode {
  return (
    <div class="call">
      <h4>
        <Mark status={status} />
        <a href={runLink(run, step)}>Asked a person</a>
        {answer !== undefined && (
          <small>{{ true: 'approved', false: 'denied' }[answer] ?? escapeControls(answer)}</small>
        )}
      </h4>
      <Prose text={text} />
    </div>
  )
}
