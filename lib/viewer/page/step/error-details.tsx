import type { VNode } from 'preact'
import { escapeControls } from '../../../formats/phrases.js'
import type { DisplayValue } from '../../api-types.js'
import { Code, ValueView } from '../parts/value.js'
import { isRecord } from '../labels.js'
import { inPageTerms } from '../wording.js'
import { Section } from './section.js'

const RUNNER_FRAME = /\/dist\/bundle\/|\/stepbook\/dist\/|\/p-retry\/|\bnode:|<anonymous>\)$/

/** An error with the flow's own frames, then its whole stack, its other fields and its cause. */
export function ErrorDetails({ error }: { error: DisplayValue }): VNode {
  if (!('value' in error) || !isRecord(error.value)) return <ValueView shown={error} />
  const { name, message, stack, cause, ...rest } = error.value
  const headline = [name, message].filter((part) => typeof part === 'string').join(': ')
  const frames = (typeof stack === 'string' && stack.match(/(?<=^ +)at .*/gm)) || []
  const own = frames.filter((frame) => !RUNNER_FRAME.test(frame))
  return (
    <div class="stack">
      <p class="problem">{escapeControls(inPageTerms(headline))}</p>
      {own.length > 0 && <Code text={own.join('\n')} />}
      {own.length < frames.length && (
        <Section title="Whole stack" isCollapsed>
          <Code text={frames.join('\n')} />
        </Section>
      )}
      {Object.keys(rest).length > 0 && <ValueView shown={{ value: rest }} />}
      {cause !== undefined && (
        <Section title="Caused by">
          <ErrorDetails error={{ value: cause }} />
        </Section>
      )}
    </div>
  )
}
