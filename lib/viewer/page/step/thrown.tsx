import type { VNode } from 'preact'
import { harmless } from '../../../formats/phrases.js'
import type { Shown } from '../../shapes.js'
import { Code, ShownValue } from '../parts/value.js'
import { isRecord } from '../words.js'
import { Part } from './part.js'

const RUNNER_FRAME = /\/dist\/bundle\/|\/stepbook\/dist\/|\/p-retry\/|\bnode:|<anonymous>\)$/

/** An error with the flow's own frames, then its whole stack, its other fields and its cause. */
export function Thrown({ error }: { error: Shown }): VNode {
  if (!('value' in error) || !isRecord(error.value)) return <ShownValue shown={error} />
  const { name, message, stack, cause, ...rest } = error.value
  const headline = [name, message].filter((part) => typeof part === 'string').join(': ')
  const frames = (typeof stack === 'string' && stack.match(/(?<=^ +)at .*/gm)) || []
  const own = frames.filter((frame) => !RUNNER_FRAME.test(frame))
  return (
    <div class="stack">
      <p class="problem">{harmless(headline)}</p>
      {own.length > 0 && <Code text={own.join('\n')} />}
      {own.length < frames.length && (
        <Part title="Whole stack" isShut>
          <Code text={frames.join('\n')} />
        </Part>
      )}
      {Object.keys(rest).length > 0 && <ShownValue shown={{ value: rest }} />}
      {cause !== undefined && (
        <Part title="Caused by">
          <Thrown error={{ value: cause }} />
        </Part>
      )}
    </div>
  )
}
