import type { VNode } from 'preact'
import { escapeControls } from '../../../formats/phrases.js'
import type { Message } from '../../api-types.js'
import { plural } from '../labels.js'
import { Badge } from '../parts/status.js'
import { Prose, ValueView } from '../parts/value.js'
import { runLink } from '../route.js'
import { Section } from './section.js'

/** `more` is how many unread messages follow these. */
export function Messages({ run, messages, more }: { run: string; messages: Message[]; more: number }): VNode | null {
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
