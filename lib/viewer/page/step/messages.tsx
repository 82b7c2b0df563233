import type { VNode } from 'preact'
import { plural } from '../../../formats/numbers.js'
import { escapeControls } from '../../../formats/phrases.js'
import type { Message, StoreView } from '../../api-types.js'
import { Badge } from '../parts/status.js'
import { Prose, ValueView } from '../parts/value.js'
import { runLink } from '../route.js'
import { Section } from './section.js'

/** The messages that a step has taken, and then any that are still in the inbox. */
export function Messages({ run, taken, inbox }: { run: string; taken: Message[]; inbox?: StoreView }): VNode | null {
  const { unread = [], unread_names = [] } = inbox ?? {}
  // The inbox is read less often than the journal.
  const messages = [...taken, ...unread.filter(({ id }) => !taken.some((each) => each.id === id))]
  const more = unread_names.length - unread.length
  if (messages.length === 0) return null
  return (
    <Section title="Messages">
      <ol class="messages" aria-label="Messages">
        {messages.map(({ name, state, at, step, value, reason }) => (
          <li class="call">
            <h4>
              <Badge status={state} />
              {step === undefined ? escapeControls(name) : <a href={runLink(run, step)}>{escapeControls(name)}</a>}
              <small>{new Date(at).toLocaleString()}</small>
            </h4>
            {value && <ValueView shown={value} />}
            {reason && <Prose text={reason} />}
          </li>
        ))}
      </ol>
      {more > 0 && <p class="hint">The inbox has {plural(more, 'more message')}.</p>}
    </Section>
  )
}
