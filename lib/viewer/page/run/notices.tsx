import type { VNode } from 'preact'
import { useContext } from 'preact/hooks'
import { isUnnamedTool } from '../../../envelope/tools.js'
import { plural } from '../../../formats/numbers.js'
import { clip, escapeControls } from '../../../formats/phrases.js'
import type { RunView } from '../../api-types.js'
import { post, runPath } from '../api.js'
import { Form, textIn, useRememberedText } from '../parts/form.js'
import { Notice, sentence } from '../parts/notice.js'
import { Prose } from '../parts/value.js'
import { When } from '../parts/when.js'
import { runLink } from '../route.js'
import { SourceContext } from '../source.js'
import { asOnTerminal } from '../step/terminal.js'
import { inPageTerms } from '../wording.js'
import { RemoteNotice } from './remote-notice.js'

/** What a person should know before they read on: why the run stopped, and what it warned of. */
export function Notices({ run }: { run: RunView }): VNode {
  return (
    <>
      {run.damage !== undefined && (
        <Notice tone="bad" title="The journal is damaged, so only its first part is shown">
          <Prose text={sentence(inPageTerms(run.damage))} />
          <p class="hint">The journal is in the run's folder.</p>
        </Notice>
      )}
      {run.damage === undefined && <Stop run={run} />}
      {run.status === 'remote' && !run.is_copied && <RemoteNotice run={run} />}
      {run.is_copied && (
        <Notice tone="attention" title={`Copied to ${run.target}`}>
          <p>It continues only there. This is how it stood when it was copied.</p>
        </Notice>
      )}
      {run.warning_count + run.overrides.length > 0 && <Warnings run={run} />}
    </>
  )
}

function Stop({ run }: { run: RunView }): VNode | null {
  const { isLive } = useContext(SourceContext)
  const { id, status, step, reason } = run
  const titled = (what: string): VNode => (
    <>
      {what}{' '}
      {step && (
        <>
          at <a href={runLink(id, run.recorded_step)}>{escapeControls(step)}</a>
        </>
      )}
    </>
  )
  const why = <Prose text={clip(inPageTerms(asOnTerminal(reason ?? '')), 400)} />
  switch (status) {
    case 'crashed':
      return (
        <Notice tone="bad" title={titled('Crashed')}>
          <p>
            Its process died without recording an end, so its time counts up to its last record. A resume continues from
            there, and repeats no finished step.
          </p>
        </Notice>
      )
    case 'failed':
      return (
        <Notice tone="bad" title={titled('Failed')}>
          {why}
        </Notice>
      )
    case 'aborted':
      return (
        <Notice tone="bad" title={titled('The envelope stopped it')}>
          {why}
          {isLive && run.envelope_file !== null && (
            <Override run={id} file={run.envelope_file} mayRefuse={isUnnamedTool(reason ?? '')} />
          )}
        </Notice>
      )
    case 'waiting':
      return run.questions.length > 0 ? null : (
        <Notice tone="attention" title={titled('Parked')}>
          <p>
            No process holds it: {reason}.
            {run.wakes_at && (
              <>
                {' '}
                A worker continues it <When time={run.wakes_at} />.
              </>
            )}
          </p>
        </Notice>
      )
    default:
      return null
  }
}

function Override({ run, file, mayRefuse }: { run: string; file: string; mayRefuse: boolean }): VNode {
  const submit = (data: FormData): Promise<unknown> =>
    post(runPath(run, '/resume'), { override: textIn(data, 'reason') })
  return (
    <details>
      <summary>Continue under a changed envelope</summary>
      <Form label="Resume under a changed envelope" onSubmit={submit}>
        <label class="field">
          <span>
            Change <code>{file}</code>, then say why. The journal keeps the reason.
            {mayRefuse && ' If you leave the file as it is, the call is refused and the run continues.'}
          </span>
          <input name="reason" required {...useRememberedText(`override of ${run}`)} />
        </label>
        <div class="buttons">
          <button class="primary">Resume</button>
        </div>
      </Form>
    </details>
  )
}

function Warnings({ run: { id, warnings, warning_count, overrides } }: { run: RunView }): VNode {
  const messages = [
    ...overrides.map((why) => ({ message: `The run continued under an override: ${why}`, step: '' })),
    ...warnings.map(({ message, step }) => ({ message: inPageTerms(asOnTerminal(message)), step })),
  ]
  const leftOut = warning_count - warnings.length
  return (
    <details class="notice attention warnings">
      <summary>
        <b>{plural(warning_count + overrides.length, 'warning')}</b>{' '}
        <span>{escapeControls(messages.at(-1)?.message ?? '')}</span>
      </summary>
      <ul>
        {leftOut > 0 && <li>The journal also has the {plural(leftOut, 'warning')} before these.</li>}
        {messages.map(({ message, step }) => (
          <li>
            {escapeControls(message)} {step && <a href={runLink(id, step)}>{escapeControls(step)}</a>}
          </li>
        ))}
      </ul>
    </details>
  )
}
