import type { VNode } from 'preact'
import { useContext, useEffect, useState } from 'preact/hooks'
import { escapeControls } from '../../../formats/phrases.js'
import type { Question, RunView } from '../../api-types.js'
import { post, runPath } from '../api.js'
import { choiceName, fieldOf, textIn, valueOf, type Field } from '../parts/fields.js'
import { Fields, Form } from '../parts/form.js'
import { CallInput, Prose } from '../parts/value.js'
import { When } from '../parts/when.js'
import { runLink } from '../route.js'
import { SourceContext } from '../source.js'

const MAX_CHOICE_BUTTONS = 5
const MAX_QUESTIONS = 50
const REASON = 'denial-reason'

/** What the run needs from a person. */
export function Questions({ run }: { run: RunView }): VNode {
  const questions = run.questions.filter(({ kind }) => kind === 'question')
  const decisions = run.questions.filter(({ kind }) => kind === 'decision')
  return (
    <>
      {questions.slice(0, MAX_QUESTIONS).map((question) => (
        <QuestionCard key={question.id} run={run} question={question} />
      ))}
      {questions.length > MAX_QUESTIONS && (
        <p class="hint">{questions.length - MAX_QUESTIONS} more questions follow these.</p>
      )}
      {decisions.length > 0 && <Decisions run={run} decisions={decisions} />}
    </>
  )
}

function QuestionCard({ run, question }: { run: RunView; question: Question }): VNode {
  const { id, message, schema, call } = question
  const { isLive } = useContext(SourceContext)
  const [isAnswered, setAnswered] = useState(false)
  // A question that is still open after its run has moved on has refused the answer.
  useEffect(() => setAnswered(false), [run.warning_count])
  // With no schema, what is typed is read as it would be on the command line.
  const field = fieldOf(schema ?? { type: 'string' }, 'Answer', true)
  const submit = (data: FormData): Promise<unknown> => {
    const [value, reason] = [valueOf(field, data), textIn(data, REASON).trim()]
    const answer = value === false && reason !== '' ? { approved: false, reason } : value
    return post(runPath(run.id, '/answer'), { step: id, value: answer }).then(() => setAnswered(true))
  }
  return (
    <section class="card question">
      <QuestionHeader run={run.id} step={id} />
      {call ? (
        <>
          <h2>
            Allow <code>{escapeControls(call.name)}</code>?
          </h2>
          <CallInput call={call} />
        </>
      ) : (
        <Prose text={message} />
      )}
      <Deadline question={question} />
      {isLive && run.status !== 'remote' && (
        <Form label={`Answer ${id}`} onSubmit={submit}>
          <Answer field={field} isCall={call !== undefined} isAnswered={isAnswered} />
        </Form>
      )}
    </section>
  )
}

function Deadline({ question: { wakes_at, default: fallback } }: { question: Question }): VNode | null {
  if (wakes_at === undefined) return null
  return (
    <p class="hint">
      It times out <When time={wakes_at} />
      {fallback !== undefined && (
        <>
          , and then takes <code>{choiceName(fallback)}</code>
        </>
      )}
      .
    </p>
  )
}

function Answer({ field, isCall, isAnswered }: { field: Field; isCall: boolean; isAnswered: boolean }): VNode {
  const hasButtons = field.kind === 'choice' && field.choices.length <= MAX_CHOICE_BUTTONS
  return (
    <>
      {!hasButtons && <Fields field={field} />}
      {isCall && (
        <label class="field">
          <span>
            If you deny it, tell the model why <small>optional</small>
          </span>
          {/* Ctrl+Enter would press Approve. */}
          <textarea name={REASON} rows={1} onKeyDown={(event) => event.stopPropagation()} />
        </label>
      )}
      <fieldset class="buttons" disabled={isAnswered}>
        {!hasButtons && <button class="primary">Answer</button>}
        {(hasButtons ? field.choices : []).map((choice) => (
          <button class={choice === true ? 'primary' : ''} name={field.name} value={JSON.stringify(choice)}>
            {isCall ? (choice ? 'Approve' : 'Deny') : choiceName(choice)}
          </button>
        ))}
      </fieldset>
      {isAnswered && <p class="hint">The answer is in the run's inbox, and is read when the run continues.</p>}
    </>
  )
}

/** A resume takes the decisions about one failure together. */
function Decisions({ run, decisions }: { run: RunView; decisions: Question[] }): VNode {
  const { isLive } = useContext(SourceContext)
  const submit = (data: FormData): Promise<unknown> => {
    const given = decisions.map(({ id }) => [id, textIn(data, id)] as const)
    const answers = Object.fromEntries(given.filter(([, result]) => result !== ''))
    return post(runPath(run.id, '/resume'), { answers, retry: given.flatMap(([id, result]) => (result ? [] : id)) })
  }
  return (
    <section class="card question">
      <Form label="Decide" onSubmit={submit}>
        {decisions.map(({ id, message }) => (
          <div key={id} class="stack">
            <QuestionHeader run={run.id} step={id} />
            <Prose text={message} />
            {isLive && (
              <label class="field">
                <span>Its result, if it did take effect</span>
                <textarea name={id} rows={1} placeholder="JSON or text. Left empty, the step runs again." />
              </label>
            )}
          </div>
        ))}
        {isLive && (
          <div class="buttons">
            <button class="primary">Use the result, or else run it again</button>
          </div>
        )}
      </Form>
    </section>
  )
}

function QuestionHeader({ run, step }: { run: string; step: string }): VNode {
  return (
    <p class="facts">
      <b>Needs you</b>
      <a href={runLink(run, step)}>{escapeControls(step)}</a>
    </p>
  )
}
