// All text from a run reaches the page through these, as text nodes.
import { Fragment, type VNode } from 'preact'
import { count } from '../../../formats/numbers.js'
import { escapeControls } from '../../../formats/phrases.js'
import type { Call, Diff, Json, DisplayValue } from '../../api-types.js'
import { isRecord } from '../labels.js'
import { Problem } from './notice.js'

/** Deeper or longer than this, a value reads better as JSON than as a table. */
const [MAX_DEPTH, MAX_ENTRIES] = [3, 50]
const SHORT = 100

export function Prose({ text }: { text: string }): VNode {
  return <p class="prose">{escapeControls(text)}</p>
}

export function Code({ text }: { text: string }): VNode {
  if (text.startsWith('diff --git ')) return <DiffLines lines={text.trimEnd().split('\n')} />
  return <pre>{escapeControls(text).trimEnd()}</pre>
}

export function ValueView({ shown }: { shown: DisplayValue }): VNode {
  if ('fault' in shown) return <Problem error={shown.fault} />
  if ('value' in shown) return <Value value={shown.value} depth={0} />
  return (
    <>
      <Code text={`${shown.start}…`} />
      <p class="hint">
        The first {count(shown.start.length)} of {count(shown.length)} characters.
      </p>
    </>
  )
}

function Value({ value, depth }: { value: Json; depth: number }): VNode {
  if (typeof value === 'string' && value !== '') {
    return value.includes('\n') || depth === 0 ? (
      <Code text={value} />
    ) : (
      <span class="text">{escapeControls(value)}</span>
    )
  }
  const json = JSON.stringify(value)
  const entries = typeof value === 'object' && value !== null ? Object.entries(value) : []
  if (entries.length === 0 || (!isRecord(value) && json.length <= SHORT)) return <code>{escapeControls(json)}</code>
  if (depth >= MAX_DEPTH || entries.length > MAX_ENTRIES) {
    return <pre>{escapeControls(json.length <= SHORT ? json : JSON.stringify(value, null, 2))}</pre>
  }
  return (
    <dl class="value">
      {entries.map(([key, inner]) => (
        <Fragment key={key}>
          <dt>{escapeControls(key)}</dt>
          <dd>
            <Value value={inner} depth={depth + 1} />
          </dd>
        </Fragment>
      ))}
    </dl>
  )
}

export function FileDiff({ diff }: { diff: Diff }): VNode {
  return (
    <figure class="diff">
      <figcaption>
        {escapeControls(diff.path)} {diff.note && <small>{diff.note}</small>}
      </figcaption>
      <DiffLines lines={diff.lines} />
    </figure>
  )
}

function DiffLines({ lines }: { lines: string[] }): VNode {
  const marked = (line: string): VNode => {
    const Tag = line.startsWith('+') ? 'ins' : line.startsWith('-') ? 'del' : /^[\\…]/.test(line) ? 'small' : 'span'
    return <Tag>{escapeControls(`${line}\n`)}</Tag>
  }
  return <pre class="lines">{lines.map(marked)}</pre>
}

export function CallInput({ call: { input, diff } }: { call: Call }): VNode {
  const isEmpty = 'value' in input && isRecord(input.value) && Object.keys(input.value).length === 0
  return (
    <>
      {diff && <FileDiff diff={diff} />}
      {!isEmpty && <ValueView shown={input} />}
    </>
  )
}
