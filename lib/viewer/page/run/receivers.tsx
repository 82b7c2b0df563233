import type { VNode } from 'preact'
import { useContext } from 'preact/hooks'
import { plural } from '../../../formats/numbers.js'
import { escapeControls } from '../../../formats/phrases.js'
import type { Receiver, RunView } from '../../api-types.js'
import { post, runPath } from '../api.js'
import { Form, textIn, useRememberedText } from '../parts/form.js'
import { When } from '../parts/when.js'
import { runLink } from '../route.js'
import { SourceContext } from '../source.js'
import { latestWarning } from './latest-warning.js'

const MAX_RECEIVERS = 20

/** The messages that a run waits for, each with a form that sends one. */
export function Receivers({ run, unreadNames }: { run: RunView; unreadNames: string[] }): VNode {
  const { receivers } = run
  return (
    <>
      {receivers.slice(0, MAX_RECEIVERS).map((receiver) => (
        <MessageCard
          key={receiver.step}
          run={run}
          receiver={receiver}
          unread={unreadNames.filter((name) => name === receiver.name).length}
        />
      ))}
      {receivers.length > MAX_RECEIVERS && (
        <p class="hint">It also waits for {plural(receivers.length - MAX_RECEIVERS, 'other message')}.</p>
      )}
    </>
  )
}

/** The text stays until the step has taken a message, so one that the schema refuses can be corrected. */
function MessageCard({ run, receiver, unread }: { run: RunView; receiver: Receiver; unread: number }): VNode {
  const { step, name, wakes_at } = receiver
  const { isLive } = useContext(SourceContext)
  const skipped = unread === 0 ? latestWarning(run, 'bad_message', step) : undefined
  const text = useRememberedText(`message to ${run.id} ${step}`)
  const submit = (data: FormData): Promise<unknown> =>
    post(runPath(run.id, '/send'), { name, text: textIn(data, 'message') })
  return (
    <section class="card question receiver">
      <p class="facts">
        <b>Waits for a message</b>
        <a href={runLink(run.id, step)}>{escapeControls(step)}</a>
      </p>
      {wakes_at !== undefined && (
        <p class="hint">
          It times out <When time={wakes_at} />.
        </p>
      )}
      {isLive && (
        <Form label={`Send ${name}`} onSubmit={submit}>
          <label class="field">
            <span>
              {escapeControls(name)} <small>text or JSON</small>
            </span>
            <textarea name="message" rows={1} aria-invalid={skipped !== undefined} {...text} />
          </label>
          <div class="notes">{skipped && <p role="alert">{escapeControls(skipped.message)}</p>}</div>
          <div class="buttons">
            <button class="primary">Send</button>
            {unread > 0 && (
              <small>The inbox has {plural(unread, 'message')} that the run reads when it continues.</small>
            )}
          </div>
        </Form>
      )}
    </section>
  )
}
