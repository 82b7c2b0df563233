import type { ComponentChildren, VNode } from 'preact'
import { useContext } from 'preact/hooks'
import { escapeControls } from '../../../formats/phrases.js'
import type { Json, Question, RunView, StoreView } from '../../api-types.js'
import { post, runPath } from '../api.js'
import { choiceName, fieldOf } from '../parts/fields.js'
import { Form, textIn, useRememberedText } from '../parts/form.js'
import { Problem } from '../parts/notice.js'
import { ValueForm } from '../parts/value-form.js'
import { CallInput, Prose } from '../parts/value.js'
import { When } from '../parts/when.js'
import { runLink } from '../route.js'
import { SourceContext } from '../source.js'
import { latestWarning } from './latest-warning.js'
import { Receivers } from './receivers.js'

const MAX_CHOICE_BUTTONS = 5
const MAX_QUESTIONS = 50
const REASON = 'denial-reason'
/** The name of a button that is an answer by itself. Its value is JSON. */
const CHOICE = 'choice'

/** What the run needs from a person, and the messages that it waits for. */
export function Questions({ run, store }: { run: RunView; store?: StoreView }): VNode {
  const questions = run.questions.filter(({ kind }) => kind === 'question')
  const decisions = run.questions.filter(({ kind }) => kind === 'decision')
  return (
    <>
      {questions.slice(0, MAX_QUESTIONS).map((question) => (
        <QuestionCard
          key={question.id}
          run={run}
          question={question}
          isAnswered={store?.answered.includes(question.id) ?? false}
        />
      ))}
      {questions.length > MAX_QUESTIONS && (
        <p class="hint">{questions.length - MAX_QUESTIONS} more questions follow these.</p>
      )}
      {decisions.length > 0 && <Decisions run={run} decisions={decisions} />}
      <Receivers run={run} unreadNames={store?.unread_names ?? []} />
    </>
  )
}

interface QuestionProps {
  run: RunView
  question: Question
  /** Whether an answer is in the run's inbox. */
  isAnswered: boolean
}

function QuestionCard({ run, question, isAnswered }: QuestionProps): VNode {
  const { id, message, call } = question
  const { isLive } = useContext(SourceContext)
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
      {isLive && run.status !== 'remote' && <AnswerForm run={run} question={question} isAnswered={isAnswered} />}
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

function AnswerForm({ run, question, isAnswered }: QuestionProps): VNode {
  const { id, schema, call, default: fallback } = question
  const field = fieldOf(schema ?? { type: 'string' }, 'Answer', true)
  const reason = useRememberedText(`reason for ${run.id} ${id}`)
  const refusal = latestWarning(run, 'bad_answer', id)
  const answer = (content: object): Promise<unknown> => post(runPath(run.id, '/answer'), { step: id, ...content })
  const choose = (data: FormData): Promise<unknown> => {
    const [value, why] = [JSON.parse(textIn(data, CHOICE)) as Json, textIn(data, REASON).trim()]
    return answer({ value: value === false && why !== '' ? { approved: false, reason: why } : value })
  }
  const buttons = (children: ComponentChildren): VNode => (
    <fieldset class="buttons" disabled={isAnswered}>
      {children}
      {isAnswered && <small>The answer is in the run's inbox, and is read when the run continues.</small>}
    </fieldset>
  )

  if (field.kind === 'choice' && field.choices.length <= MAX_CHOICE_BUTTONS) {
    return (
      <Form label={`Answer ${id}`} onSubmit={choose}>
        {call && (
          <label class="field">
            <span>
              If you deny it, tell the model why <small>optional</small>
            </span>
            {/* Ctrl+Enter would press Approve. */}
            <textarea name={REASON} rows={1} {...reason} onKeyDown={(event) => event.stopPropagation()} />
          </label>
        )}
        {buttons(
          field.choices.map((choice) => (
            <button class={choice === true ? 'primary' : ''} name={CHOICE} value={JSON.stringify(choice)}>
              {call ? (choice ? 'Approve' : 'Deny') : choiceName(choice)}
            </button>
          )),
        )}
        <Problem error={isAnswered ? undefined : refusal?.message} />
      </Form>
    )
  }
  // With no schema, what is typed is read as it would be on the command line.
  const submit = (read: () => Json | undefined, data: FormData): Promise<unknown> =>
    data.has(CHOICE) ? choose(data) : answer(schema === undefined ? { text: read() } : { value: read() })
  return (
    <ValueForm
      id={`answer to ${run.id} ${id}`}
      label={`Answer ${id}`}
      field={field}
      refusal={refusal}
      onSubmit={submit}
    >
      {buttons(
        <>
          <button class="primary">Answer</button>
          {fallback !== undefined && (
            <button name={CHOICE} value={JSON.stringify(fallback)}>
              Use the default
            </button>
          )}
        </>,
      )}
    </ValueForm>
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
            {isLive && <ResultField run={run.id} step={id} />}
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

function ResultField({ run, step }: { run: string; step: string }): VNode {
  const text = useRememberedText(`result of ${run} ${step}`)
  return (
    <label class="field">
      <span>Its result, if it did take effect</span>
      <textarea name={step} rows={1} placeholder="JSON or text. Left empty, the step runs again." {...text} />
    </label>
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
