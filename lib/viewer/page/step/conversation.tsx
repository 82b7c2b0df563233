import type { VNode } from 'preact'
import { tokens } from '../../../envelope/spend-text.js'
import { duration } from '../../../formats/numbers.js'
import { escapeControls } from '../../../formats/phrases.js'
import type { Turn } from '../../api-types.js'
import { Mark } from '../parts/status.js'
import { CallInput, Code, Prose } from '../parts/value.js'
import { runLink } from '../route.js'
import { modelName, plural } from '../labels.js'

/** A result of more lines than this starts folded. */
const SHORT_LINES = 4

type Props<Type extends Turn['type']> = { run: string; turn: Extract<Turn, { type: Type }> }

export function Conversation({ run, turns, left_out }: { run: string; turns: Turn[]; left_out: number }): VNode {
  return (
    <div class="conversation" role="group" aria-label="Conversation">
      {left_out > 0 && <p class="hint">The first {plural(left_out, 'round')} are left out.</p>}
      {turns.map((turn) => {
        if (turn.type === 'round') return <Round run={run} turn={turn} />
        if (turn.type === 'call') return <CallTurn run={run} turn={turn} />
        return turn.type === 'question' ? <QuestionTurn run={run} turn={turn} /> : <MessageTurn run={run} turn={turn} />
      })}
    </div>
  )
}

function Round({ run, turn: { step, number, status, model, seconds, spend } }: Props<'round'>): VNode {
  return (
    <h3 class="round" title={model && modelName(model)}>
      <a href={runLink(run, step)}>Round {number}</a>
      {status !== 'completed' && <Mark status={status} />}
      <small>{status === 'running' ? 'waiting for the model' : `${tokens(spend)} · ${duration(seconds)}`}</small>
    </h3>
  )
}

function MessageTurn({ turn: { role, text } }: Props<'said'>): VNode {
  return (
    <div class={`said ${role}`}>
      {role !== 'assistant' && <h4>{role}</h4>}
      <Prose text={text} />
    </div>
  )
}

function CallTurn({ run, turn: { step, status, call, result } }: Props<'call'>): VNode {
  const lines = result?.trimEnd().split('\n').length ?? 0
  const name = <code>{escapeControls(call.name)}</code>
  return (
    <div class="call">
      <h4>
        {status && <Mark status={status} />}
        {step === undefined ? name : <a href={runLink(run, step)}>{name}</a>}
        {step === undefined && <small>has not run</small>}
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
