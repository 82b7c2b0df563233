import type { VNode } from 'preact'
import { useContext } from 'preact/hooks'
import { formatSpend } from '../../../envelope/spend-text.js'
import { duration } from '../../../formats/numbers.js'
import { escapeControls } from '../../../formats/phrases.js'
import type { RemoteStatus, RunView } from '../../api-types.js'
import { get, runPath } from '../api.js'
import { useLoaded, useTick } from '../hooks.js'
import { Notice, Problem, sentence } from '../parts/notice.js'
import { Badge } from '../parts/status.js'
import { SourceContext } from '../source.js'
import { inPageTerms } from '../wording.js'

/** Each poll opens an SSH connection. */
const POLL_MS = 30_000

/** Which host has a run, its status there, and how to fetch it back. */
export function RemoteNotice({ run: { id, target } }: { run: RunView }): VNode {
  const { isLive } = useContext(SourceContext)
  return (
    <Notice tone="live" title={target ? `This run is on ${target}` : 'This run has left this machine'}>
      {isLive && target && <RemoteDetails id={id} />}
      <p>
        Below is the last copy that this machine has. Once it has stopped, <code>stepbook remote fetch {id}</code>{' '}
        fetches it back.
      </p>
    </Notice>
  )
}

function RemoteDetails({ id }: { id: string }): VNode {
  const { value, error } = useLoaded(() => get<RemoteStatus>(runPath(id, '/remote')), useTick(POLL_MS))
  if (error !== undefined) return <Problem error={error} />
  if (!value) return <p class="hint">Checking its status on that host…</p>
  const { status, step, spend, reason, deadline } = value
  const facts = [
    step && `at ${step}`,
    spend && formatSpend(spend),
    spend && duration(spend.seconds),
    deadline && `deadline ${new Date(deadline).toLocaleString()}`,
    reason && sentence(inPageTerms(reason)),
  ]
  return (
    <p class="facts">
      <Badge status={status} />
      {facts.map((fact) => fact && <span>{escapeControls(fact)}</span>)}
    </p>
  )
}
